package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
)

// upTo reads the terminal until it has shown the text, and returns all that it showed.
func (r *rig) upTo(t *testing.T, text string) (shown string) {
	t.Helper()
	for b := make([]byte, 1); !strings.HasSuffix(shown, text); shown += string(b) {
		_, err := r.printed.Read(b)
		must(t, err)
	}
	return shown
}

// question returns where its answer or error will come.
func (r *rig) question(t *testing.T) <-chan string {
	answered := make(chan string, 1)
	go func() {
		var answer string
		err := r.Dialogs.Hold(t.Context(), func(ctx context.Context, d *Dialog) (err error) {
			d.Print("question\n")
			answer, err = d.Choose(ctx, "answer? ", "y", "n")
			return err
		})
		answered <- fmt.Sprint(answer, " ", err)
	}()
	return answered
}

func withDialogs(t *testing.T, program func(far) error) *rig {
	t.Setenv("TERM", "xterm")
	r := newRig(t, program)
	r.onTerminal(t)
	r.Dialogs = NewDialogs()
	return r
}

func wantText(t *testing.T, got string, want ...string) {
	t.Helper()
	for _, text := range want {
		if !strings.Contains(got, text) {
			t.Fatalf("want %q in %q", text, got)
		}
	}
}

func TestOnlyTheUserAnswersADialog(t *testing.T) {
	asked, printed := make(chan struct{}), make(chan struct{})
	r := withDialogs(t, func(f far) error {
		f.start(&processv1.Started{Terminal: true})
		_ = f.print("\x1b[?1003;1006h\x1b[?2004h\x1b[?25l\x1b[>1u\x1b]11;#000\a\x1b[8mup\x1b]0;ti")
		<-asked
		_ = f.print("tle\aduring")
		close(printed)
		_, typed := f.until(func(in *processv1.Input) bool { return strings.HasSuffix(string(in.GetStdin()), ".") })
		_ = f.print("got " + typed)
		return f.exit(new(processv1.Exit))
	})
	wait := r.begin(t)
	r.upTo(t, "0;ti")
	answer := r.question(t)
	wantText(t, r.upTo(t, "question\r\n"), regain, plainText, ownColours, pushPlainKeys, "\x1b[?1003l", "\x1b[?2004l", "\x1b[?25h")
	close(asked)
	<-printed

	r.send(t, "y\r") // typed ahead
	shown := r.upTo(t, "answer? ")
	// A reply to a query with an answer in it, a click, and a line that was meant for the program.
	for _, stray := range []string{"\x1b]l\ry\r\x1b\\", "\x1b[M y\r", "y please\r"} {
		r.send(t, stray)
		shown += r.upTo(t, "answer? ")
	}
	r.send(t, "y\x7fN\r")
	wantText(t, <-answer, "n <nil>")
	if strings.Contains(shown, "during") {
		t.Errorf("the program's output came during the dialog: %q", shown)
	}
	wantText(t, r.upTo(t, "during"), popKeys, "\x1b[?1003h", "\x1b[?2004h", "\x1b[?25l", leaveAlternate+"\x1b]0;title\a")
	r.send(t, "after.")
	r.await(t, "got after.")
	wantResult(t, wait, Result{})
}

func TestAFullScreenProgramDrawsAgainAfterADialog(t *testing.T) {
	r := withDialogs(t, func(f far) error {
		f.start(&processv1.Started{Terminal: true})
		for range 3 {
			frame, _ := f.until(func(in *processv1.Input) bool { return in.GetResize() != nil })
			_ = f.print(fmt.Sprint(enterAlternate, frame.GetResize().GetColumns(), " wide"))
		}
		return f.exit(new(processv1.Exit))
	})
	wait := r.begin(t)
	r.upTo(t, "80 wide")
	answer := r.question(t)
	r.upTo(t, "question")
	r.send(t, "\x03")
	wantText(t, <-answer, ErrDismissed.Error())
	wantText(t, r.upTo(t, "80 wide"), "79 wide")
	wantResult(t, wait, Result{})
}

func TestADialogEndsWithTheProgram(t *testing.T) {
	asked := make(chan struct{})
	r := withDialogs(t, func(f far) error {
		f.start(new(processv1.Started))
		_ = f.print("up")
		<-asked
		return f.exit(new(processv1.Exit))
	})
	wait := r.begin(t)
	r.upTo(t, "up")
	answer := r.question(t)
	r.upTo(t, "question")
	close(asked)
	wantResult(t, wait, Result{})
	wantText(t, <-answer, ErrNoTerminal.Error())
	if err := r.Dialogs.Hold(t.Context(), nil); !errors.Is(err, ErrNoTerminal) {
		t.Errorf("after the relay a dialog gave %v", err)
	}
}

func TestNoSequenceIsEverPartOfAnAnswer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keys := rapid.SliceOf(rapid.SampledFrom([]byte("yn\r\n\x1b\x9b[;1\x7f")))
		typed := slices.Concat(keys.Draw(t, "before"), []byte{rapid.SampledFrom([]byte{0x1b, 0x90, 0x9b, 0x9d}).Draw(t, "start")}, keys.Draw(t, "after"))
		if _, entered, stray := edit(nil, typed, func(string) {}); entered || !stray {
			t.Fatalf("%q was taken for typing", typed)
		}
	})
}

func checkScreen(t interface{ Fatalf(string, ...any) }, output []byte) {
	s := newScreen()
	s.follow(output)
	if before, after := s.lend(false, false); !strings.HasPrefix(before, regain) || len(after) > 2*maxUnfinished {
		t.Fatalf("after %q a dialog begins with %q and ends with %q", output, before, after)
	}
}

func TestAnyOutputLeavesRoomForADialog(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOf(rapid.SampledFrom([]string{"\x1b[", "\x1b]", "\x1bP", "\x1b", "?", ">", "4", "1003", strings.Repeat("1;", 40), "h", "r", "m", "\a", "é", "\xc2", "\x9d"}))
		checkScreen(t, []byte(strings.Join(parts.Draw(t, "output"), "")))
	})
}

func FuzzScreen(f *testing.F) {
	f.Add([]byte("\x1b[?1003;2004h\x1b[2;9r\x1b]4;1;?\a\x1b[>4;2m"))
	f.Fuzz(func(t *testing.T, output []byte) { checkScreen(t, output) })
}

func TestInputThatAnotherHasTakenDoesNotKeepTheTurn(t *testing.T) {
	empty, _ := pipe(t)
	turn := make(chan struct{}, 1)
	if _, err := readInTurn(int(empty.Fd()), make([]byte, 1), turn); !errors.Is(err, unix.EAGAIN) || len(turn) > 0 {
		t.Errorf("got %v, with the turn taken %d times", err, len(turn))
	}
}
