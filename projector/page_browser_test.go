//go:build browser

package projector_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/world"
)

// openBrowser starts the Chromium on the PATH, and keeps it off the network.
func openBrowser(t *testing.T) context.Context {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WSURLReadTimeout(world.Patience))
	ctx, cancel := context.WithTimeout(context.Background(), 3*world.Patience)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return ctx
}

func TestThePageInABrowser(t *testing.T) {
	t.Parallel()
	w := world.New(t, 2)
	w.Fill(100, 1, 2)
	w.Send("bad", "{")
	service := startInstance(w)
	w.Await("SELECT count(*) FROM items", "100")
	holdRebuild(t, service, "items")
	mux := http.NewServeMux()
	mux.Handle("/ops/", http.StripPrefix("/ops", service.Handler()))
	server := httptest.NewServer(mux)
	defer server.Close()

	browser := openBrowser(t)
	listening, stopListening := context.WithCancel(browser)
	require.NoError(t, chromedp.Do(browser, chromedp.EmulateViewport(390, 800)))
	console := chromedp.Console(listening)
	require.NoError(t, chromedp.Do(browser, chromedp.Navigate(server.URL+"/ops/")))
	// It polls, as the page may be reloading itself at any moment.
	holds := func(expression string) {
		t.Helper()
		soon(t, func(t *assert.CollectT) {
			ctx, cancel := context.WithTimeout(browser, 10*time.Second)
			defer cancel()
			result, err := chromedp.Run(ctx, chromedp.Evaluate[bool](expression))
			require.NoError(t, err)
			assert.True(t, result, expression)
		})
	}
	holds(`document.querySelector("#items .state").innerText == "degraded" && !document.querySelector(".alarm")`)
	holds(`document.querySelectorAll(".partitions tbody tr").length == 2`)
	holds(`document.querySelector(".letters tbody").innerText.includes("malformed")`)
	holds(`document.querySelector(".generations progress").value == 1`)
	holds(`document.querySelectorAll(".bars")[1].getBBox().height == 100`)
	holds(`getComputedStyle(document.querySelector("section")).borderRadius == "10px"`) // the policy lets the style through
	holds(`performance.getEntriesByType("resource").length == 0`)
	holds(`document.documentElement.scrollWidth <= 390`)

	service.stop()
	w.Fill(7, 2, 2)
	holds(`document.querySelector(".alarm").innerText.startsWith("No writer.") && document.querySelector("dd").innerText == "7"`)
	holds(`document.querySelectorAll(".bars")[0].getBBox().height == 100`)

	require.NoError(t, chromedp.Do(browser, chromedp.Evaluate[chromedp.Void](`document.head.append(Object.assign(document.createElement("script"), {text: "0"}))`)))
	defer stopListening()
	for message, err := range console {
		require.NoError(t, err)
		assert.Contains(t, message.Text, "inline script violates", "the first complaint is about the test's own script")
		break
	}
}
