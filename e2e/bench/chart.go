package main

import (
	"bytes"
	"fmt"
	"html"
	"strings"
)

// A bar is one contender's figure, as a ratio to the yardstick's.
type bar struct {
	name  string
	ratio float64
}

// A panel is one measure, on a scale of its own.
type panel struct {
	title string
	bars  []bar
}

// headlines is what the chart shows, in the order measured.
var headlines []panel

// headline adds a measure to the chart. The title says whether more is better.
func headline(title string, bars ...bar) { headlines = append(headlines, panel{title, bars}) }

// drawChart returns an SVG file. It has a background, so that it reads the same on a dark page.
func drawChart(panels []panel) []byte {
	const (
		width, margin, labelWidth, longest = 640, 16, 190, 370.0
		rowHeight, barHeight, gap          = 20, 14, 14
		ours, theirs                       = "#1f6feb", "#9aa4af"
	)
	var body bytes.Buffer
	y := margin
	for _, p := range panels {
		fmt.Fprintf(&body, `<text x="%d" y="%d" font-weight="bold">%s</text>`+"\n", margin, y+barHeight-2, html.EscapeString(p.title))
		y += rowHeight + 2
		var most float64
		for _, b := range p.bars {
			most = max(most, b.ratio)
		}
		for _, b := range p.bars {
			colour, length, format := theirs, max(longest*b.ratio/most, 1), "%.2fx"
			if strings.HasPrefix(b.name, "openshell") {
				colour = ours
			}
			if b.ratio >= 3 {
				format = "%.1fx"
			}
			fmt.Fprintf(&body, `<text x="%d" y="%d">%s</text>`, margin, y+barHeight-3, html.EscapeString(b.name))
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/>`, labelWidth, y, length, barHeight, colour)
			fmt.Fprintf(&body, `<text x="%.1f" y="%d">`+format+"</text>\n", labelWidth+length+6, y+barHeight-3, b.ratio)
			y += rowHeight
		}
		y += gap
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" role="img" font-family="sans-serif" font-size="12" fill="#1f2328">
<title>OpenShell beside its peers, as ratios to the first bar of each group</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, width, y, body.Bytes())
}
