package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/providers"
	openshell "github.com/openshell/openshell/sdk/go"
)

const (
	fetchTimeout = 15 * time.Second
	maxRedirects = 5
	// maxProfileFiles is as many as a workspace holds.
	maxProfileFiles = 256
)

// profileSource is one of the flags that say where profiles come from.
type profileSource struct{ file, folder, url, builtin string }

type profileFile struct {
	name string
	data []byte
}

func (s *profileSource) register(cmd *cobra.Command) {
	once := func(target *string, name, shorthand, kind, usage string) {
		cmd.Flags().VarP(&parsedValue{kind: kind, set: func(text string) error {
			if *target != "" {
				return errors.New("it is given twice; run the command for each, or use --from")
			}
			*target = text
			return nil
		}}, name, shorthand, usage)
	}
	once(&s.file, "file", "f", "FILE", "a profile's file, in YAML or JSON")
	once(&s.folder, "from", "", "FOLDER", "every .yaml, .yml and .json file in a folder")
	once(&s.url, "url", "", "URL", "where to fetch a profile")
	once(&s.builtin, "builtin", "", "ID", "a built-in profile: "+strings.Join(builtinIDs(), ", "))
	exclusive(cmd, "file", "from", "url", "builtin")
}

func builtinIDs() (ids []string) {
	entries, _ := providers.Files.ReadDir(".")
	for _, entry := range entries {
		ids = append(ids, strings.TrimSuffix(entry.Name(), ".yaml"))
	}
	return ids
}

func (s profileSource) read(ctx context.Context) ([]profileFile, error) {
	switch {
	case s.file != "":
		data, err := readDocument("profile", s.file)
		return []profileFile{{s.file, data}}, err
	case s.folder != "":
		return readProfileFolder(s.folder)
	case s.url != "":
		file, err := fetchProfileFile(ctx, s.url)
		return []profileFile{file}, err
	case s.builtin == "":
		return nil, usagef("give one of -f, --from, --url and --builtin")
	}
	data, err := providers.Files.ReadFile(s.builtin + ".yaml")
	if err != nil {
		return nil, usagef("there is no built-in profile %q; there are %s", s.builtin, strings.Join(builtinIDs(), ", "))
	}
	return []profileFile{{"built-in " + s.builtin, data}}, nil
}

func readProfileFolder(folder string) (files []profileFile, err error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, fmt.Errorf("--from needs a folder (for one file use -f): %w", err)
	}
	for _, entry := range entries {
		if entry.IsDir() || strings.HasPrefix(entry.Name(), ".") || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(entry.Name()))) {
			continue
		}
		if len(files) == maxProfileFiles {
			return nil, fmt.Errorf("%s has more than %d profiles; move some away", folder, maxProfileFiles)
		}
		file := profileFile{name: filepath.Join(folder, entry.Name())}
		if file.data, err = readDocument("profile", file.name); err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s has no .yaml, .yml or .json file; folders below it are not searched", folder)
	}
	return files, nil
}

func fetchProfileFile(ctx context.Context, address string) (profileFile, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil || request.URL.Scheme != "https" && request.URL.Scheme != "http" {
		return profileFile{}, usagef("--url needs an https:// or http:// URL")
	}
	// A login or a token in the URL is left out of messages.
	file := profileFile{name: request.URL.Scheme + "://" + request.URL.Host + request.URL.EscapedPath()}
	client := http.Client{Timeout: fetchTimeout, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) > maxRedirects || via[0].URL.Scheme == "https" && next.URL.Scheme != "https" {
			return errors.New("it redirects too often, or away from https")
		}
		return nil
	}}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return file, fmt.Errorf("cannot fetch %s: %w", file.name, failure.Err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return file, fmt.Errorf("cannot fetch %s: the server answered %d; give the URL of the raw file", file.name, response.StatusCode)
	}
	if file.data, err = io.ReadAll(io.LimitReader(response.Body, policy.MaxProfileBytes+1)); err != nil {
		return file, fmt.Errorf("cannot fetch %s: %w", file.name, err)
	}
	return file, nil
}

// loadProfiles parses here, so that errors and warnings carry each file's name and lines.
func (a *app) loadProfiles(ctx context.Context, source profileSource) (profiles []*policy.Profile, err error) {
	files, err := source.read(ctx)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		profile, warnings, invalid := policy.ParseProfile(file.name, file.data)
		for _, warning := range warnings {
			a.warn(warning.String())
		}
		profiles, err = append(profiles, profile), errors.Join(err, invalid)
	}
	return profiles, err
}

// needProfile returns a profile, and offers to import it if it is only built in.
func (a *app) needProfile(ctx context.Context, scope profileScope, id string, assumeYes bool) (*policy.Profile, error) {
	profile, err := a.fetchProfile(ctx, scope, id)
	if !errors.Is(err, openshell.ErrNotFound) {
		return profile, err
	}
	if !slices.Contains(builtinIDs(), id) {
		return nil, fmt.Errorf("profile %q is not imported; import its file with `openshell profile import -f FILE`, or use one of %s", id, strings.Join(builtinIDs(), ", "))
	}
	command := "openshell profile import --builtin " + id
	if scope.global {
		command += " --global"
	}
	if !assumeYes && !a.agrees("The profile "+id+" is built in, but not imported. Import it?") {
		return nil, fmt.Errorf("profile %s is not imported; run `%s`", id, command)
	}
	profiles, err := a.loadProfiles(ctx, profileSource{builtin: id})
	if err == nil {
		err = a.importProfiles(ctx, scope, profiles...)
	}
	if err != nil && !errors.Is(err, openshell.ErrAlreadyExists) {
		return nil, err
	}
	return a.fetchProfile(ctx, scope, id)
}
