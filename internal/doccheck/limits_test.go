package doccheck

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// constants has the expression of each that a package declares at its top.
type constants map[string]ast.Expr

func constantsOf(t *testing.T, folder string) constants {
	found := constants{}
	paths, _ := filepath.Glob(filepath.Join(root, folder, "*.go"))
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for _, declaration := range file.Decls {
			if group, ok := declaration.(*ast.GenDecl); ok && group.Tok == token.CONST {
				for _, spec := range group.Specs {
					for i, value := range spec.(*ast.ValueSpec).Values {
						found[spec.(*ast.ValueSpec).Names[i].Name] = value
					}
				}
			}
		}
	}
	return found
}

// value is unknown for anything but arithmetic on numbers, units of time and the package's own constants.
func (c constants) value(expression ast.Expr) constant.Value {
	switch e := expression.(type) {
	case *ast.BasicLit:
		return constant.MakeFromLiteral(e.Value, e.Kind, 0)
	case *ast.Ident:
		return c.value(c[e.Name])
	case *ast.SelectorExpr:
		if unit, known := map[string]time.Duration{"Second": time.Second, "Minute": time.Minute, "Hour": time.Hour}[e.Sel.Name]; known {
			return constant.MakeInt64(int64(unit))
		}
	case *ast.BinaryExpr:
		if by, _ := constant.Uint64Val(c.value(e.Y)); e.Op == token.SHL {
			return constant.Shift(c.value(e.X), e.Op, uint(by))
		}
		return constant.BinaryOp(c.value(e.X), e.Op, c.value(e.Y))
	}
	return constant.MakeUnknown()
}

// spellings matches each way to write a number, in a text whose commas between digits are gone.
func spellings(n int64) *regexp.Regexp {
	forms := []string{fmt.Sprint(n)}
	for name, unit := range map[string]int64{
		"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "s": int64(time.Second), "minutes?": int64(time.Minute), "hours?": int64(time.Hour), "days": int64(24 * time.Hour),
	} {
		if n%unit == 0 {
			forms = append(forms, fmt.Sprint(n/unit, " ", name))
		}
	}
	return regexp.MustCompile(`\b(` + strings.Join(forms, "|") + `)\b`)
}

func TestLimitsAreThoseOfTheCode(t *testing.T) {
	rows := matches(t, root+"/docs/limits.md", `(?m)^(\|.*<!--.*)$`)
	if len(rows) == 0 {
		t.Fatal("no row names a constant")
	}
	packages, thousands := map[string]constants{}, regexp.MustCompile(`,(\d{3})`)
	for _, row := range rows {
		stated := thousands.ReplaceAllString(strings.Split(row, "|")[2], "$1")
		_, comment, _ := strings.Cut(row, "<!--")
		comment, _, _ = strings.Cut(comment, "-->")
		for source := range strings.SplitSeq(comment, ";") {
			folder, names, _ := strings.Cut(strings.TrimSpace(source), " ")
			if packages[folder] == nil {
				packages[folder] = constantsOf(t, folder)
			}
			for name := range strings.FieldsSeq(names) {
				if n, known := constant.Int64Val(packages[folder].value(packages[folder][name])); !known {
					t.Errorf("%s has no number named %s", folder, name)
				} else if !spellings(n).MatchString(stated) {
					t.Errorf("%s of %s is %d, and docs/limits.md says %q", name, folder, n, stated)
				}
			}
		}
	}
}
