package store

import (
	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/internal/token"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// Session is what replicas know of a run's supervisor.
type Session struct {
	// ID is empty while it is not connected.
	ID string
	// Replica holds the connection.
	Replica string
	// FirstRevision is that of the Config in its Welcome.
	FirstRevision int64
	// Status is the last that the supervisor sent, and outlives the session. It must not be changed.
	Status *sessionv1.Status
}

// SessionTopic is notified when a sandbox's session may have been replaced or forgotten.
func SessionTopic(uid string) string { return "session/" + uid }

// Session is zero if the run's supervisor has never connected.
func (tx Tx) Session(run token.Subject) (s Session, err error) {
	var status []byte
	var reported bool
	err = tx.sql.Row(`SELECT id, COALESCE(replica, ''), first_revision, status, status IS NOT NULL FROM sessions WHERE uid = $1 AND generation = $2`,
		run.SandboxUID, run.Generation).Scan(&s.ID, &s.Replica, &s.FirstRevision, &status, &reported)
	if s.Replica == "" {
		s.ID = ""
	}
	if err == nil && reported {
		s.Status = &sessionv1.Status{}
		err = proto.Unmarshal(status, s.Status)
	}
	return s, noRowIsFine(err)
}

// BeginSession replaces the run's session, and any of an earlier run.
func (tx Tx) BeginSession(run token.Subject, s Session) error {
	tx.sql.Notify(SandboxTopic(run.SandboxUID))
	tx.sql.Notify(SessionTopic(run.SandboxUID))
	return tx.sql.Exec(`INSERT INTO sessions (uid, generation, id, replica, first_revision)
		SELECT uid, generation, $3, $4, $5 FROM sandboxes WHERE uid = $1 AND generation = $2
		ON CONFLICT (uid) DO UPDATE SET generation = excluded.generation, id = excluded.id, replica = excluded.replica,
			first_revision = excluded.first_revision, status = CASE WHEN sessions.generation = excluded.generation THEN sessions.status END
		WHERE sessions.generation <= excluded.generation`, run.SandboxUID, run.Generation, s.ID, s.Replica, s.FirstRevision)
}

// UpdateSession stores a session's status, if that is not nil, and whether it has ended. It does nothing to a later session.
func (tx Tx) UpdateSession(run token.Subject, id string, status *sessionv1.Status, ended bool) error {
	encoded, err := proto.Marshal(status)
	if err != nil {
		return err
	}
	tx.sql.Notify(SandboxTopic(run.SandboxUID))
	return tx.sql.Exec(`UPDATE sessions SET status = COALESCE($3, status), replica = CASE WHEN NOT $4 THEN replica END WHERE uid = $1 AND id = $2`,
		run.SandboxUID, id, encoded, ended)
}

// ForgetSession removes what is known of a run's supervisor.
func (tx Tx) ForgetSession(run token.Subject) error {
	tx.sql.Notify(SessionTopic(run.SandboxUID))
	return tx.sql.Exec(`DELETE FROM sessions WHERE uid = $1 AND generation = $2`, run.SandboxUID, run.Generation)
}
