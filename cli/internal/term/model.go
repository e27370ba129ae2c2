package term

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

const (
	// frameEvery is how often the screen takes in new events, however many there are.
	frameEvery = 100 * time.Millisecond
	pollEvery  = time.Second

	minWidth, minHeight = 50, 14
	// chrome is the rows that are not a tab's own: two above and two below.
	chrome = 4
)

type tab int

const (
	sandboxesTab tab = iota
	logTab
	reviewTab
	tabs
)

type frameMsg struct{}

type model struct {
	ctx context.Context
	Config
	now func() time.Time

	theme         theme
	width, height int
	tab           tab
	helping       bool
	prompt        *prompt
	// notice answers the latest key.
	notice line
	// scope is the one sandbox of the log and the review, or nil for all.
	scope *gatewayv1.Sandbox

	polled time.Time
	fleet  fleet
	queue  queue
	log    logView
	review review
}

func newModel(ctx context.Context, config Config, now func() time.Time) *model {
	m := &model{ctx: ctx, Config: config, now: now, scope: config.Sandbox, theme: colorTheme(config.Theme != Light)}
	m.queue.dockets, m.fleet.cursor = map[string]*docket{}, config.Sandbox.GetUid()
	if config.Theme == Plain {
		m.theme = plainTheme()
	}
	if m.scope != nil {
		m.tab = logTab
	}
	return m
}

func (m *model) Init() tea.Cmd {
	m.restartLog()
	go m.queue.denials.follow(m.ctx, m.Client.InWorkspace(m.Workspace))
	frame := func() tea.Msg { return frameMsg{} }
	if m.Theme == Auto {
		return tea.Batch(tea.RequestBackgroundColor, frame)
	}
	return frame
}

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	cmd := m.handle(msg)
	m.settleReview()
	return m, cmd
}

func (m *model) handle(msg tea.Msg) tea.Cmd {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
	case tea.BackgroundColorMsg:
		if m.Theme == Auto {
			m.theme = colorTheme(msg.IsDark())
		}
	case tea.ResumeMsg:
		m.review.visible = false
	case frameMsg:
		return tea.Batch(tea.Tick(frameEvery, func(time.Time) tea.Msg { return frameMsg{} }), m.poll())
	case fleetMsg:
		m.fleet.take(msg)
		m.queue.keepOnly(m.fleet.all)
		return m.checkDockets()
	case docketMsg:
		m.queue.take(msg)
	case decidedMsg:
		m.decided(msg)
	case tea.PasteMsg: // never keys
		if m.prompt != nil {
			m.prompt.insert(msg.Content)
		}
	case tea.KeyPressMsg:
		// Neither a key that is held down nor an a in a word typed by mistake has a pause before it.
		defer func() { m.review.steadySince = m.now() }()
		return m.press(msg)
	}
	return nil
}

func (m *model) poll() tea.Cmd {
	if m.fleet.asking || m.now().Sub(m.polled) < pollEvery {
		return nil
	}
	m.fleet.asking, m.polled = true, m.now()
	return m.listSandboxes
}

func (m *model) press(msg tea.KeyPressMsg) tea.Cmd {
	key := msg.String()
	m.notice = nil
	switch {
	case key == "ctrl+c":
		return tea.Quit
	case key == "ctrl+z":
		return tea.Suspend
	case m.prompt != nil:
		return m.edit(msg)
	case key == "q":
		return tea.Quit
	case m.helping, key == "?":
		m.helping = !m.helping
		return nil
	case m.cramped():
		return nil
	}
	switch key {
	case "1", "2", "3":
		m.tab = tab(key[0] - '1')
	case "tab", "l", "right":
		m.tab = (m.tab + 1) % tabs
	case "shift+tab", "h", "left":
		m.tab = (m.tab + tabs - 1) % tabs
	case "s":
		m.nextScope()
	case "esc":
		m.log.text, m.log.frozen = "", nil
		m.setScope(nil)
	default:
		return [tabs]func(string) tea.Cmd{m.pressInSandboxes, m.pressInLog, m.pressInReview}[m.tab](key)
	}
	return nil
}

// step says how far a key moves in a list, of which page rows are shown.
func step(key string, page int) int {
	const toTheEnd = 1 << 30
	return map[string]int{
		"j": 1, "down": 1, "k": -1, "up": -1, "space": page, "pgdown": page, "b": -page, "pgup": -page,
		"G": toTheEnd, "end": toTheEnd, "g": -toTheEnd, "home": -toTheEnd,
	}[key]
}

func clamp(n, highest int) int { return max(0, min(n, highest)) }

func (m *model) nextScope() {
	if next := m.fleet.index(m.scope.GetUid()) + 1; next < len(m.fleet.all) {
		m.setScope(m.fleet.all[next])
	} else {
		m.setScope(nil)
	}
}

func (m *model) setScope(sandbox *gatewayv1.Sandbox) {
	if sandbox.GetUid() != m.scope.GetUid() {
		m.scope, m.review = sandbox, review{}
		m.restartLog()
	}
}

func shortName(sandbox *gatewayv1.Sandbox) string { return path.Base(sandbox.GetName()) }

func (m *model) scopeName() string {
	if m.scope == nil {
		return "all sandboxes"
	}
	return "sandbox " + shortName(m.scope)
}

func (m *model) cramped() bool { return m.width < minWidth || m.height < minHeight }

func (m *model) bodyHeight() int { return m.height - chrome }

func (m *model) View() tea.View {
	view := tea.NewView(m.theme.render(m.rows(), m.width))
	view.AltScreen = true
	return view
}

func (m *model) rows() []line {
	if m.width == 0 {
		return nil
	} else if m.cramped() {
		return wrap(nil, nil, say(normal, fmt.Sprintf("This needs a window of %dx%d or more; q quits.", minWidth, minHeight)), m.width)
	}
	page := [tabs]func() page{m.sandboxesPage, m.logPage, m.reviewPage}[m.tab]()
	if m.helping {
		page = helpPage()
	}
	rows := make([]line, m.height)
	rows[0], rows[1] = m.header(), m.divider(page.title, page.aside)
	copy(rows[2:m.height-2], page.body)
	rows[m.height-2], rows[m.height-1] = page.status, keyHints(append(page.keys, "?", "help", "q", "quit"), m.width)
	switch {
	case m.prompt != nil:
		rows[m.height-2], rows[m.height-1] = m.prompt.line(m.width), keyHints([]string{"enter", m.prompt.verb, "esc", "cancel"}, m.width)
	case m.notice != nil:
		rows[m.height-2] = m.notice
	case m.fleet.err != nil:
		rows[m.height-2] = line{say(danger, " Out of date: "), say(normal, m.fleet.err.Error())}
	}
	return rows
}

// A page is what one tab shows.
type page struct {
	title, aside string
	body         []line
	status       line
	// keys has each key, and then what it does.
	keys []string
}

func (m *model) header() (row line) {
	names := [tabs]string{"Sandboxes", "Log", "Review"}
	waiting := m.queue.count()
	if held := m.queue.awaited(m.now()); held > 0 {
		names[reviewTab] += fmt.Sprintf(" (%d, traffic waits for %d)", waiting, held)
	} else if waiting > 0 {
		names[reviewTab] += fmt.Sprintf(" (%d)", waiting)
	}
	for t, name := range names {
		switch name = fmt.Sprint(t+1, " ", name); {
		case tab(t) == m.tab:
			row = append(row, say(chosen, "["+name+"]"))
		case tab(t) == reviewTab && waiting > 0:
			row = append(row, say(caution, " "+name+" "))
		default:
			row = append(row, say(normal, " "+name+" "))
		}
		row = append(row, say(normal, " "))
	}
	return ends(row, line{say(faint, m.Gateway+" / "+m.Workspace+" ")}, m.width)
}

func (m *model) divider(title, aside string) line {
	left, right := line{say(faint, "─ "), say(accent, title), say(faint, " ")}, line{}
	if aside != "" {
		right = line{say(faint, " "+aside+" ─")}.fit(m.width / 2)
	}
	left = left.fit(m.width - right.width())
	return slices.Concat(left, line{say(faint, strings.Repeat("─", m.width-left.width()-right.width()))}, right)
}

// keyHints leaves out the last of the tab's own keys until the final two fit.
func keyHints(keys []string, width int) (row line) {
	for pair := range slices.Chunk(keys, 2) {
		row = append(row, say(accent, " "+pair[0]), say(faint, " "+pair[1]+" "))
	}
	for row.width() > width && len(row) > 4 {
		row = slices.Delete(row, len(row)-6, len(row)-4)
	}
	return row
}

func helpPage() page {
	p := page{title: "Keys", status: line{say(faint, " Any key closes this.")}}
	for _, row := range [][3]string{
		{"Anywhere", "1 2 3, tab, h l", "change tab"},
		{"", "j k, arrows", "move; g and G go to the ends"},
		{"", "space, b", "a page down, or up"},
		{"", "s", "log and review of one sandbox, then the next"},
		{"", "esc", "of all sandboxes again, with no text filter"},
		{"Sandboxes", "enter, p", "this one's log, or its proposals"},
		{"Log", "/", "only lines with all these words; -word leaves out"},
		{"", "d", "only denials"},
		{"", "o", "only from sandboxes, or from the gateway"},
		{"", "w", "wrap long lines"},
		{"", "G", "follow again after scrolling back"},
		{"Review", "a", "approve, once all of it has been on screen"},
		{"", "r", "reject with a reason, or withdraw an approval"},
		{"", "enter", "the next that waits"},
	} {
		p.body = append(p.body, line{say(strong, fmt.Sprintf(" %-11s", row[0])), say(accent, fmt.Sprintf("%-17s", row[1])), say(normal, row[2])})
	}
	return p
}

func plural(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}

func (m *model) age(since time.Time) string {
	age := m.now().Sub(since)
	for _, unit := range []struct {
		size time.Duration
		sign string
	}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if age >= unit.size {
			return fmt.Sprint(int(age/unit.size), unit.sign)
		}
	}
	return fmt.Sprint(max(0, int(age.Seconds())), "s")
}
