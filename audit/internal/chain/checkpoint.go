package chain

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const tokenPrefix = "openshell-checkpoint-1"

// A Checkpoint is the trail's hash at a position. Kept elsewhere, it shows if the trail is later cut short.
type Checkpoint struct {
	Position int64
	Hash     []byte
	Signer   ed25519.PublicKey
}

func (c Checkpoint) statement() string {
	return fmt.Sprintf("%s.%d.%x.%x", tokenPrefix, c.Position, c.Hash, []byte(c.Signer))
}

// Token returns a checkpoint at the row's end: a statement, a dot, and its signature in hex.
func (r *Row) Token(key ed25519.PrivateKey) string {
	statement := Checkpoint{r.Last, r.Hash, key.Public().(ed25519.PublicKey)}.statement()
	return fmt.Sprintf("%s.%x", statement, ed25519.Sign(key, []byte(statement)))
}

// ParseToken checks a token against the key that it names. Whether that is the right key is for the caller to say.
func ParseToken(token string) (c Checkpoint, err error) {
	parts := strings.SplitN(token, ".", 5)
	if len(parts) != 5 || parts[0] != tokenPrefix {
		return c, errors.New("it is not a checkpoint of this version of OpenShell")
	}
	// Whatever does not decode makes another statement than the one that was signed.
	c.Position, _ = strconv.ParseInt(parts[1], 10, 64)
	c.Hash, _ = hex.DecodeString(parts[2])
	c.Signer, _ = hex.DecodeString(parts[3])
	signature, _ := hex.DecodeString(parts[4])
	if len(c.Signer) != ed25519.PublicKeySize || len(c.Hash) != sha256.Size && c.Position != 0 ||
		fmt.Sprintf("%s.%x", c.statement(), signature) != token || !ed25519.Verify(c.Signer, []byte(c.statement()), signature) {
		return c, errors.New("it is damaged or cut short")
	}
	return c, nil
}
