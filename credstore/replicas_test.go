package credstore

import (
	"fmt"
	"sync"
	"testing"

	"github.com/openshell/openshell/internal/pgtest"
	credstorev1 "github.com/openshell/openshell/proto/openshell/credstore/v1"
)

func TestReplicasLoseNoSecretWhileTheyRotate(t *testing.T) {
	env := map[string]string{"CREDSTORE_DB_URL": pgtest.Start(t, "").URL, "CREDSTORE_KEY_FILE": t.TempDir() + "/shared/credentials.key"}
	replicas := []store{start(t, "", env), start(t, "", env)}
	const each = 15
	var work sync.WaitGroup
	repeat := func(step func(int) error) {
		work.Go(func() {
			for n := range each {
				if err := step(n); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for i, s := range replicas {
		repeat(func(n int) error {
			name := fmt.Sprintf("default/%d-%d", i, n)
			if err := s.create(name, value); err != nil {
				return err
			}
			return replicas[1-i].get(name)
		})
		repeat(func(int) error {
			_, err := s.client.RotateKey(t.Context(), &credstorev1.RotateKeyRequest{})
			return err
		})
	}
	work.Wait()
	for n := range 2 * each {
		check(t, replicas[0].get(fmt.Sprintf("default/%d-%d", n%2, n/2)))
	}
	env["CREDSTORE_KEY_FILE"] = t.TempDir() + "/credentials.key"
	if start(t, "", env).create("default/stray", value) == nil {
		t.Error("a replica with a key of its own stored a secret")
	}
}
