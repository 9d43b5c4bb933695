package explain_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
)

// browser drives one tab of a headless Chromium, by the DevTools protocol over a pair of pipes.
type browser struct {
	t        *testing.T
	commands *os.File
	replies  *bufio.Reader
	session  string
	sent     int
}

type object = map[string]any

func findChromium(t *testing.T) string {
	if runtime.GOOS == "windows" {
		t.Skip("a child process cannot be given extra pipes on Windows")
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	testenv.Missing(t, "no chromium on PATH")
	return ""
}

func openBrowser(t *testing.T) *browser {
	chromium := exec.Command(findChromium(t), "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--remote-debugging-pipe", "--user-data-dir="+t.TempDir())
	if os.Geteuid() == 0 {
		chromium.Args = append(chromium.Args, "--no-sandbox") // it does not start as root otherwise
	}
	itsCommands, commands, err := os.Pipe()
	tensortest.Must(t, err)
	replies, itsReplies, err := os.Pipe()
	tensortest.Must(t, err)
	chromium.ExtraFiles = []*os.File{itsCommands, itsReplies}
	// Its helper processes share this output, so Wait returns only once they have left the profile alone.
	chromium.Stderr, chromium.WaitDelay = io.Discard, 10*time.Second
	tensortest.Must(t, errors.Join(chromium.Start(), itsCommands.Close(), itsReplies.Close(), replies.SetDeadline(time.Now().Add(2*time.Minute))))
	t.Cleanup(func() {
		_ = commands.Close() // which tells it to quit
		defer time.AfterFunc(10*time.Second, func() { _ = chromium.Process.Kill() }).Stop()
		_, _ = chromium.Wait(), replies.Close()
	})

	b := &browser{t: t, commands: commands, replies: bufio.NewReader(replies)}
	var tab struct{ TargetID, SessionID string }
	b.call("Target.createTarget", object{"url": "about:blank"}, &tab)
	b.call("Target.attachToTarget", object{"targetId": tab.TargetID, "flatten": true}, &tab)
	b.session = tab.SessionID
	return b
}

func (b *browser) call(method string, params object, result any) {
	b.t.Helper()
	b.sent++
	message := object{"id": b.sent, "method": method, "params": params}
	if b.session != "" {
		message["sessionId"] = b.session
	}
	data, err := json.Marshal(message)
	tensortest.Must(b.t, err)
	_, err = b.commands.Write(append(data, 0))
	tensortest.Must(b.t, err)
	var reply struct {
		ID            int
		Result, Error json.RawMessage
	}
	for reply.ID != b.sent {
		data, err := b.replies.ReadBytes(0)
		tensortest.Must(b.t, err)
		tensortest.Must(b.t, json.Unmarshal(data[:len(data)-1], &reply))
	}
	if reply.Error != nil {
		b.t.Fatalf("%s: %s", method, reply.Error)
	}
	if result != nil {
		tensortest.Must(b.t, json.Unmarshal(reply.Result, result))
	}
}

// holds reports whether a JavaScript expression, or what it promises, is true on the page.
func (b *browser) holds(expression string) bool {
	b.t.Helper()
	var reply struct{ Result struct{ Value any } }
	b.call("Runtime.evaluate", object{"expression": expression, "awaitPromise": true}, &reply)
	return reply.Result.Value == true
}

func TestThePageInABrowser(t *testing.T) {
	testenv.Long(t)
	b, path := openBrowser(t), filepath.Join(t.TempDir(), "report.html")
	r := awkwardReport(t, awkward)
	tensortest.Must(t, r.WriteFile(path))
	b.call("Page.navigate", object{"url": (&url.URL{Scheme: "file", Path: path}).String()}, nil)
	if !b.holds(`new Promise(done => document.readyState == "complete" ? done(true) : addEventListener("load", () => done(true)))`) {
		t.Fatal("the page did not load")
	}
	b.holds(fmt.Sprintf(`window.$ = s => document.querySelector(s); window.box = s => $(s).getBoundingClientRect();
		window.awkward = %q; window.peak = "%d"`, awkward, r.PeakBytes))
	check := func(claims map[string]string) {
		t.Helper()
		for claim, expression := range claims {
			if !b.holds(expression) {
				t.Errorf("it is not so that %s", claim)
			}
		}
	}
	check(map[string]string{
		"the peak is shown to the byte": `$("#peak").innerText.replaceAll(",", "") == peak`,
		"the advice comes first":        `$("section").id == "advice" && $(".cards li").innerText.includes("formats_test.go:")`,
		"the chart touches its marker":  `Math.abs(box(".chart path").top - box("line.peak").top) < 2 && box(".chart path").height > 100`,
		"the name is text in HTML":      `$("#missed").innerText.includes(awkward)`,
		"the name is text in SVG":       `[...document.querySelectorAll(".lanes title")].some(t => t.textContent.includes(awkward))`,
		"the name made no element":      `$("#x") == null`,
		"nothing is loaded":             `performance.getEntriesByType("resource").length == 0 && $("script, link, [src]") == null`,
		"a click shows an op's kernels": `!$("#time table").checkVisibility() && ($("#time summary").click(), $("#time table").checkVisibility())`,
	})
	for scheme, order := range map[string]string{"light": ">", "dark": "<"} {
		b.call("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}}, nil)
		check(map[string]string{"there is a " + scheme + " scheme": `{
			const style = getComputedStyle(document.body), red = colour => +colour.match(/\d+/)[0];
			red(style.backgroundColor) ` + order + ` red(style.color) }`})
	}
	b.call("Emulation.setDeviceMetricsOverride", object{"width": 400, "height": 800, "deviceScaleFactor": 1, "mobile": false}, nil)
	check(map[string]string{"it fits a narrow screen": `document.documentElement.scrollWidth <= 400`})
}
