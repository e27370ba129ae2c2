package gate

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"
	"github.com/open-policy-agent/opa/v1/types"

	"github.com/openshell/openshell/policy/pattern"
)

//go:embed connection.rego
var connectionModule string

// preparedQuery compiles the module on first use. A policy is input, never code,
// so one compilation serves every engine. The module can call nothing but these.
var preparedQuery = sync.OnceValues(func() (rego.PreparedEvalQuery, error) {
	capabilities := &ast.Capabilities{
		Builtins: []*ast.Builtin{ast.Equality, ast.Assign, ast.Equal, ast.NotEqual, ast.Member, ast.MemberWithKey, ast.Contains},
		Features: []string{ast.FeatureRegoV1},
		AllowNet: []string{},
	}
	return rego.New(
		rego.Query("data.openshell.connection.result"),
		rego.Module("connection.rego", connectionModule),
		rego.Capabilities(capabilities),
		rego.StrictBuiltinErrors(true),
		matchFunction("openshell.host_match", matchHost),
		matchFunction("openshell.binary_match", matchBinary),
	).PrepareForEval(context.Background())
})

func matchFunction(name string, match func(glob, text string) (bool, error)) func(*rego.Rego) {
	declaration := &rego.Function{Name: name, Decl: types.NewFunction(types.Args(types.S, types.S), types.B)}
	return rego.Function2(declaration, func(_ rego.BuiltinContext, a, b *ast.Term) (*ast.Term, error) {
		glob, globOK := a.Value.(ast.String)
		text, textOK := b.Value.(ast.String)
		if !globOK || !textOK {
			return nil, errors.New("arguments must be strings")
		}
		matched, err := match(string(glob), string(text))
		return ast.BooleanTerm(matched), err
	})
}

func matchHost(glob, name string) (bool, error) {
	wide, globErr := pattern.ParseHost(glob)
	exact, nameErr := pattern.ParseHost(name)
	return exact.Exact() && wide.Overlaps(exact), errors.Join(globErr, nameErr)
}

func matchBinary(glob, path string) (bool, error) {
	compiled, err := pattern.Binary(glob)
	return err == nil && compiled.Match(path), err
}

// An outcome is the module's result. Its numbers index the candidates and their binaries.
type outcome struct {
	Listed   []int    `json:"listed"`
	Admitted [][2]int `json:"admitted"`
}

func evaluate(ctx context.Context, f Flow, candidates []*endpoint) (outcome, error) {
	query, err := preparedQuery()
	if err != nil {
		return outcome{}, fmt.Errorf("compile the connection gate: %w", err)
	}
	if err := ctx.Err(); err != nil {
		return outcome{}, err
	}
	results, err := query.Eval(ctx, rego.EvalParsedInput(input(f, candidates)))
	if err != nil {
		return outcome{}, err
	}
	if len(results) != 1 {
		return outcome{}, errors.New("the connection gate gave no result")
	}
	var out outcome
	encoded, err := json.Marshal(results[0].Expressions[0].Value)
	if err == nil {
		err = json.Unmarshal(encoded, &out)
	}
	slices.Sort(out.Listed)
	slices.SortFunc(out.Admitted, func(a, b [2]int) int { return a[0] - b[0] })
	return out, err
}

func input(f Flow, candidates []*endpoint) ast.Value {
	programs := ast.NewSet(ast.StringTerm(f.Binary))
	for _, ancestor := range f.Ancestors {
		programs.Add(ast.StringTerm(ancestor))
	}
	list := make([]*ast.Term, len(candidates))
	for i, e := range candidates {
		var ports, binaries []*ast.Term
		for _, port := range e.Ports {
			ports = append(ports, ast.IntNumberTerm(int(port)))
		}
		for _, binary := range e.binaries {
			binaries = append(binaries, ast.StringTerm(binary.Path))
		}
		list[i] = ast.ObjectTerm(
			ast.Item(ast.StringTerm("host"), ast.StringTerm(e.host.String())),
			ast.Item(ast.StringTerm("ports"), ast.ArrayTerm(ports...)),
			ast.Item(ast.StringTerm("binaries"), ast.ArrayTerm(binaries...)),
		)
	}
	return ast.NewObject(
		ast.Item(ast.StringTerm("host"), ast.StringTerm(f.Host)),
		ast.Item(ast.StringTerm("port"), ast.IntNumberTerm(int(f.Port))),
		ast.Item(ast.StringTerm("programs"), ast.NewTerm(programs)),
		ast.Item(ast.StringTerm("candidates"), ast.ArrayTerm(list...)),
	)
}
