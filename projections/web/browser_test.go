package web

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/reckon-dev/reckon/e2e/leaktest"
)

var screenshots = flag.String("screenshots", "", "write pictures of every view, in both themes, to this `directory`")

const patience = time.Minute

// The widths of the screens that the page is tried on.
const (
	laptop = 1280
	phone  = 390
)

var closeBrowser = func() {}

// browser is shared by the tests, and nil if none is installed.
var browser = sync.OnceValues(func() (context.Context, error) {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		path, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.WSURLReadTimeout(patience),
			chromedp.Flag("disable-gpu", true), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
			chromedp.Flag("no-sandbox", os.Geteuid() == 0))
		allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
		ctx, cancel := chromedp.NewContext(allocator)
		closeBrowser = func() {
			cancel()
			release()
		}
		return ctx, chromedp.Do(ctx)
	}
	return nil, nil
})

func TestMain(m *testing.M) { leaktest.Main(m, func() { closeBrowser() }) }

// tab is a page under test. An exception in it fails the test.
type tab struct {
	t     *testing.T
	ctx   context.Context
	width int64
}

func openTab(t *testing.T, url string) *tab {
	t.Helper()
	shared, err := browser()
	if err != nil {
		t.Fatal(err)
	}
	if shared == nil {
		t.Skip("no browser: install chromium or google-chrome to test the page")
	}
	ctx, cancel := chromedp.NewContext(shared)
	p := &tab{t: t, ctx: ctx}
	p.resize(laptop)
	thrown := chromedp.Events(ctx, runtime.ExceptionThrown)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for event, err := range thrown {
			if err != nil {
				return
			}
			t.Errorf("the page threw %v", event.ExceptionDetails)
		}
	})
	t.Cleanup(func() {
		cancel()
		watcher.Wait()
	})
	p.do(chromedp.Navigate(url))
	return p
}

func (p *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	if err := chromedp.Do(p.ctx, actions...); err != nil {
		p.t.Fatal(err)
	}
}

func (p *tab) resize(width int64) {
	p.t.Helper()
	p.width = width
	p.do(chromedp.EmulateViewport(width, 800))
}

// visit goes to an address within the page, as a link does.
func (p *tab) visit(format string, args ...any) {
	p.t.Helper()
	p.until("location.hash = %q", fmt.Sprintf(format, args...))
}

// until waits for a script to give a true value.
func (p *tab) until(format string, args ...any) {
	p.t.Helper()
	script := fmt.Sprintf(format, args...)
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		holds, err := chromedp.Run(p.ctx, chromedp.Evaluate[bool]("Boolean("+script+")"))
		if holds {
			return
		}
		if err != nil || time.Now().After(deadline) {
			text, _ := chromedp.Run(p.ctx, chromedp.Evaluate[string]("document.body.innerText.slice(0, 4000)"))
			p.t.Fatalf("never true: %s (%v)\n%s", script, err, text)
		}
	}
}

func matching(selector, text string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility() && e.textContent.includes(%q))", selector, text)
}

// shows waits until so many visible elements have the text.
func (p *tab) shows(count int, selector, text string) {
	p.t.Helper()
	p.until("%s.length === %d", matching(selector, text), count)
}

// inSight waits until the first element that has the text is on the screen, with nothing over its corners and none of it cut off.
func (p *tab) inSight(selector, text string) {
	p.t.Helper()
	p.until(`(e => {
		if (!e) return false;
		const {left, top, right, bottom} = e.getBoundingClientRect();
		return e.scrollWidth <= e.clientWidth && [[left + 8, top + 4], [right - 8, bottom - 4]].every(at => e.contains(document.elementFromPoint(...at)));
	})(%s[0])`, matching(selector, text))
}

// mouseDown presses the button on the first element that has the text, and returns what releases it there.
func (p *tab) mouseDown(selector, text string) (mouseUp func()) {
	p.t.Helper()
	p.inSight(selector, text)
	middle := "(r => [r.x + r.width / 2, r.y + r.height / 2])(" + matching(selector, text) + "[0].getBoundingClientRect())"
	at := must(chromedp.Run(p.ctx, chromedp.Evaluate[[2]float64](middle)))
	p.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, at[0], at[1], chromedp.ButtonLeft, chromedp.ClickCount(1)))
	return func() {
		p.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, at[0], at[1], chromedp.ButtonLeft, chromedp.ClickCount(1)))
	}
}

// enter presses Enter on the first element that has the text.
func (p *tab) enter(selector, text string) {
	p.t.Helper()
	p.until("(e => (e?.focus(), e === document.activeElement))(%s[0])", matching(selector, text))
	p.press("\r")
}

func (p *tab) press(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys))
}

// search types a slash, as one event like a keyboard's so that the page can swallow it, and then the words.
func (p *tab) search(words string) {
	p.t.Helper()
	must(chromedp.Call(p.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"}))
	p.press(words)
}

func (p *tab) photograph(name string) {
	p.t.Helper()
	if *screenshots == "" {
		return
	}
	if p.width == phone {
		name += "-phone"
	}
	for _, theme := range []string{"dark", "light"} {
		p.until("(document.documentElement.dataset.theme === %q || document.getElementById('theme').click(), scrollTo(0, 0), true)", theme)
		picture := must(chromedp.Run(p.ctx, chromedp.FullScreenshot(100)))
		if err := os.WriteFile(filepath.Join(*screenshots, name+"-"+theme+".png"), picture, 0o600); err != nil {
			p.t.Fatal(err)
		}
	}
}
