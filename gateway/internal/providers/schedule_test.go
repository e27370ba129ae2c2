package providers

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
)

func TestOneWorkspacesSilentIssuerDelaysNoOther(t *testing.T) {
	const stuck = "stuck"
	var silent atomic.Bool
	release, first := make(chan struct{}), make(chan string, 1)
	k, secrets := newKeeper(t, func(w http.ResponseWriter, r *http.Request) {
		if workspace := r.PostFormValue("client_id"); silent.Load() {
			if workspace == stuck {
				select {
				case <-release:
				case <-r.Context().Done():
				}
			}
			select {
			case first <- workspace:
			default:
			}
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token": "a"}`)
	})
	k.Secrets = secrets.CredentialStoreServiceClient
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	must(0, k.DB.Write(ctx, func(tx store.Tx) error {
		profile := *must(tx.Profile(at.Workspace, "api"))
		profile.Workspace = stuck
		must(0, tx.AddWorkspace(&store.Workspace{Name: stuck, UID: stuck}))
		return tx.PutProfile(profile)
	}))
	makeDue := func(at Ref, since time.Duration) {
		record := must(k.ConfigureRefresh(ctx, "test", at, RefreshPlan{
			Variable: "KEY", Strategy: policy.RefreshOAuthToken, Material: map[string]string{clientID: at.Workspace, refreshToken: "r"},
		}))
		record.Keys["KEY"].Refresh.Next = time.Now().Add(-since)
		must(0, k.DB.Write(ctx, func(tx store.Tx) error { return tx.PutProvider(record) }))
	}
	for i := range firstFew + 1 {
		record := must(k.Create(ctx, "test", &store.Provider{Workspace: stuck, Name: strconv.Itoa(i), Type: "api"}, Values{}, true))
		makeDue(Ref{stuck, record.Name}, time.Hour)
	}
	makeDue(at, time.Second)

	silent.Store(true)
	var running sync.WaitGroup
	running.Go(func() { k.KeepFresh(ctx) })
	if <-first == stuck {
		t.Error("a key waited until another workspace's issuer had timed out")
	}
	cancel()
	close(release)
	running.Wait()
}

func TestAWorkspaceHoldsOnlySoManyProviders(t *testing.T) {
	k, _ := newKeeper(t, nil)
	must(0, k.DB.Write(t.Context(), func(tx store.Tx) error {
		for i := range maxProviders - 2 {
			must(0, tx.PutProvider(&store.Provider{Workspace: at.Workspace, Name: strconv.Itoa(i), UID: strconv.Itoa(i), Type: "api", Location: must(tx.Provider(at.Workspace, at.Name)).Location}))
		}
		return nil
	}))
	must(k.Create(t.Context(), "test", &store.Provider{Workspace: at.Workspace, Name: "last", Type: "api"}, Values{}, true))
	if _, err := k.Create(t.Context(), "test", &store.Provider{Workspace: at.Workspace, Name: "more", Type: "api"}, Values{}, true); err == nil {
		t.Error("one more was taken")
	}
}
