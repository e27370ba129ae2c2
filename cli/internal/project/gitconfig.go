package project

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/openshell/openshell/internal/lazyregexp"
)

// login finds a password in a URL, or a user's name that is as long as a token.
var login = lazyregexp.New(`^https?://([^/@:]*:[^/@]+|[^/@:]{20,})@`)

func holdsLogin(config string) bool {
	return slices.ContainsFunc(append(configValues(config, "url"), configValues(config, "pushurl")...), login.MatchString) ||
		slices.ContainsFunc(configValues(config, "extraheader"), func(header string) bool { return strings.HasPrefix(strings.ToLower(header), "authorization:") })
}

// maxIncludes is more files than anyone includes.
const maxIncludes = 32

// includedBy returns the files that a file of git's settings takes more of them from, whether or not they exist.
func includedBy(config string) (files []string) {
	for queue := []string{config}; len(queue) > 0 && len(files) < maxIncludes; queue = queue[1:] {
		text, _ := readGitFile(queue[0])
		for _, path := range configValues(text, "path") {
			if below, inHome := strings.CutPrefix(path, "~/"); inHome {
				path = filepath.Join(os.Getenv("HOME"), below)
			}
			path = from(filepath.Dir(queue[0]), path)
			files, queue = append(files, path), append(queue, path)
		}
	}
	return files
}

// configValues returns each value of a key, in whichever section of a git-config(1) file.
func configValues(config, wanted string) (values []string) {
	config = strings.ReplaceAll(config, "\r\n", "\n")
	for config != "" {
		line, rest, _ := strings.Cut(config, "\n")
		key, _, assigns := strings.Cut(line, "=")
		// A key may follow its section's header on one line.
		if name := key[strings.LastIndex(key, "]")+1:]; assigns && strings.EqualFold(strings.TrimSpace(name), wanted) {
			var value string
			value, rest = configValue(config[len(key)+1:])
			values = append(values, value)
		}
		config = rest
	}
	return values
}

var configEscapes = map[byte]string{'\n': "", 'n': "\n", 't': "\t", 'b': "\b", '"': `"`, '\\': `\`}

// configValue undoes the quotes, escapes and comments of git-config(1), up to the end of the value's line.
func configValue(text string) (value, rest string) {
	var out []byte
	quoted, comment, kept := false, false, 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n':
			return string(out[:kept]), text[i+1:]
		case comment || !quoted && (c == '#' || c == ';'):
			comment = true
		case c == '"':
			quoted, kept = !quoted, len(out)
		case c == '\\' && i+1 < len(text):
			i++
			out = append(out, configEscapes[text[i]]...)
			kept = len(out)
		case quoted || c != ' ' && c != '\t':
			out = append(out, c)
			kept = len(out)
		case len(out) > 0:
			out = append(out, c)
		}
	}
	return string(out[:kept]), ""
}
