package kubernetes

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These are released formats. Add the next beside them, and change none.
const (
	firstRecord = `{"format":1,"uid":"471e7709-7e43-45d6-9708-a168db65ad4a","generation":3,"stage":"over","deleting":true,"used":true,` +
		`"cpu_millis":500,"memory_bytes":1073741824,"message":"evicted","details":{"namespace":"agents"},"evidence":["probed"],"warnings":["no limit on processes"]}`
	firstMemory = `{"Format":1,"Owner":"k3j4","Context":"office","GatewaySocket":"/run/openshell/gateway.sock"}`
)

func TestTheFirstFormatsAreReadWhole(t *testing.T) {
	read := decode(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "openshell-471e7709-7e43-45d6-9708-a168db65ad4a"}, Data: map[string]string{"record.json": firstRecord},
	})
	if again, _ := json.Marshal(read); string(again) != firstRecord {
		t.Errorf("the record was read as %s", again)
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "driver.json"), []byte(firstMemory), 0o600); err != nil {
		t.Fatal(err)
	}
	m, err := recall(dir)
	if want := (remembered{1, "k3j4", "office", "/run/openshell/gateway.sock"}); err != nil || m.get() != want {
		t.Errorf("driver.json was read as %+v: %v", m.get(), err)
	}
}
