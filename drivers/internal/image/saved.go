package image

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const (
	// MaxDocumentBytes bounds a manifest or an image's configuration.
	MaxDocumentBytes = 4 << 20
	// maxNesting is how many indexes may lead to a manifest.
	maxNesting = 4
)

// findImage tells the three formats apart by their contents.
func (a *archive) findImage() (config []byte, layers []*member, err error) {
	var saved []struct {
		Config string
		Layers []string
	}
	// A root filesystem may hold some other manifest.json.
	isSaved := a.decode("manifest.json", &saved) == nil && len(saved) > 0 && saved[0].Config != ""
	switch {
	case isSaved && len(saved) > 1:
		return nil, nil, tooMany(len(saved))
	case isSaved:
		return a.gather(saved[0].Config, saved[0].Layers)
	case a.members["/oci-layout"] != nil:
		return a.descend("index.json", maxNesting)
	case a.members["/repositories"] != nil && a.members["/manifest.json"] != nil:
		return nil, nil, errors.New("its manifest.json is damaged, or lists no image; save the image again")
	}
	platform := Platform()
	config, err = json.Marshal(v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture,
		RootFS: v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{a.whole.digest}},
	})
	return config, []*member{a.whole}, err
}

func tooMany(images int) error {
	return fmt.Errorf("it holds %d images; save only one, with `docker save -o FILE IMAGE:TAG`", images)
}

// descend follows an OCI layout from an index or manifest to this platform's image.
func (a *archive) descend(name string, depth int) ([]byte, []*member, error) {
	var document struct {
		Manifests, Layers []v1.Descriptor
		Config            *v1.Descriptor
	}
	if err := a.decode(name, &document); err != nil {
		return nil, nil, err
	}
	blob := func(d v1.Descriptor) string { return "blobs/" + d.Digest.Algorithm + "/" + d.Digest.Hex }
	if document.Config != nil {
		var layers []string
		for _, layer := range document.Layers {
			layers = append(layers, blob(layer))
		}
		return a.gather(blob(*document.Config), layers)
	}
	var found []string
	for _, d := range document.Manifests {
		if d.Platform == nil || d.Platform.Satisfies(Platform()) {
			found = append(found, blob(d))
		}
	}
	// An image is listed once for each of its tags.
	slices.Sort(found)
	switch found = slices.Compact(found); {
	case len(found) == 0 || depth == 0:
		return nil, nil, fmt.Errorf("it holds no image for %s; build and save one with `--platform %[1]s`", Platform())
	case len(found) > 1:
		return nil, nil, tooMany(len(found))
	}
	return a.descend(found[0], depth-1)
}

func (a *archive) gather(configName string, layerNames []string) (config []byte, layers []*member, err error) {
	for _, name := range layerNames {
		layer, err := a.find(name)
		if err != nil {
			return nil, nil, err
		}
		layers = append(layers, layer)
	}
	config, err = a.read(configName)
	return config, layers, err
}

func (a *archive) read(name string) ([]byte, error) {
	m, err := a.find(name)
	if err != nil {
		return nil, err
	}
	if m.size > MaxDocumentBytes {
		return nil, fmt.Errorf("%.100q is larger than the limit of %d MiB; build the image again", name, MaxDocumentBytes>>20)
	}
	content, err := m.Compressed()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}

func (a *archive) decode(name string, into any) error {
	text, err := a.read(name)
	if err == nil && json.Unmarshal(text, into) != nil {
		return fmt.Errorf("%.100q is damaged; save the image again", name)
	}
	return err
}
