package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/internal/lazyregexp"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	checkpointPrefix = "openshell-checkpoint-"
	// maxCheckpoints is the gateway's limit. The last checkpoint covers all before it.
	maxCheckpoints = 1000
	maxExportLine  = 16 << 20
)

func (a *app) auditVerifyCommand() *cobra.Command {
	var sources []string
	var format string
	cmd := &cobra.Command{
		Use: "verify [flags]", Short: "Check that no record was changed, removed or reordered", Args: atMost(0),
		Long: `Check the trail's hash chain and signatures, and name the first record that is wrong.
Only a checkpoint that was kept elsewhere can show that the newest records were removed.`,
		Example: "  openshell audit verify\n  openshell audit verify --checkpoint checkpoints.jsonl",
		RunE: func(cmd *cobra.Command, _ []string) error {
			request := &auditv1.VerifyTrailRequest{}
			for _, source := range sources {
				found, err := a.readCheckpoints(source)
				if err != nil {
					return fmt.Errorf("--checkpoint: %w", err)
				}
				request.Checkpoints = append(request.Checkpoints, found...)
				request.Checkpoints = latest(request.GetCheckpoints())
			}
			if err := a.connect(); err != nil {
				return err
			}
			result, err := a.client.Trail.VerifyTrail(cmd.Context(), request)
			if err != nil {
				return err
			}
			return a.showVerification(format, result)
		},
	}
	cmd.Flags().StringArrayVar(&sources, "checkpoint", nil, "also compare with the checkpoints in an exported `FILE`, - for standard input, or one token (repeatable)")
	outputFlag(cmd, &format)
	return cmd
}

func (a *app) showVerification(format string, result *auditv1.Verification) error {
	broken := result.GetFirstBreak()
	record := map[string]any{
		"intact": broken == nil, "verified": result.GetVerified(), "trimmed": result.GetTrimmed(),
		"checkpoints_matched": result.GetCheckpointsMatched(), "checkpoints_trimmed": result.GetCheckpointsTrimmed(),
	}
	if broken != nil {
		record["break"] = map[string]any{"record": broken.GetPosition(), "kind": broken.GetKind(), "message": broken.GetMessage()}
	}
	err := a.output(format, record, func() error {
		if broken != nil {
			return a.print("✗ The trail is not intact: %s", broken.GetMessage())
		}
		if result.GetCheckpointsMatched() == 0 {
			defer a.say("A cut at its end shows only with a recent --checkpoint that was kept elsewhere.")
		}
		return a.print("✓ The trail is intact: %d records verified, %d trimmed by retention; checkpoints: %d matched, %d too old to compare",
			result.GetVerified(), result.GetTrimmed(), result.GetCheckpointsMatched(), result.GetCheckpointsTrimmed())
	})
	if err == nil && broken != nil {
		return exitStatus(exitFailure)
	}
	return err
}

func (a *app) readCheckpoints(source string) (tokens []string, err error) {
	file := a.stdin
	if source != "-" {
		if file, err = os.Open(source); err != nil && strings.HasPrefix(source, checkpointPrefix+"1.") {
			return []string{source}, nil
		} else if err != nil {
			return nil, err
		}
		defer file.Close()
	}
	lines := bufio.NewScanner(file)
	for lines.Buffer(nil, maxExportLine); lines.Scan(); {
		if token := checkpointIn(lines.Text()); token != "" {
			if tokens = append(tokens, token); len(tokens) > 2*maxCheckpoints {
				tokens = latest(tokens)
			}
		}
	}
	if err = lines.Err(); err == nil && len(tokens) == 0 {
		err = fmt.Errorf("%s holds no checkpoint; give OCSF lines in UTF-8, as from `openshell audit checkpoint` or `audit export`, not wrapped in other JSON", source)
	}
	return tokens, err
}

// latest goes by position, since a SIEM may list the newest first.
func latest(tokens []string) []string {
	position := func(token string) int64 {
		_, rest, _ := strings.Cut(token, ".")
		digits, _, _ := strings.Cut(rest, ".")
		n, _ := strconv.ParseInt(digits, 10, 64) // the gateway refuses a damaged one
		return n
	}
	slices.SortFunc(tokens, func(a, b string) int { return cmp.Or(cmp.Compare(position(b), position(a)), cmp.Compare(a, b)) })
	tokens = slices.Compact(tokens)
	return tokens[:min(len(tokens), maxCheckpoints)]
}

// checkpointLine finds the key itself. In a workload's text, the quotes would be escaped.
var checkpointLine = lazyregexp.New(`(?:^\x{feff}?\s*"?|(?:^|[\s{,])"checkpoint"\s*:\s*")(` + checkpointPrefix + `[\w.]+)`)

func checkpointIn(line string) string {
	if strings.Contains(line, checkpointPrefix) {
		if found := checkpointLine.FindStringSubmatch(line); found != nil {
			return found[1]
		}
	}
	return ""
}
