//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestAWriteShowsInTheNextRead(t *testing.T) {
	service := exampletest.Spawn(t, exampletest.Start(t, "notes").Command("-listen", "127.0.0.1:0"))
	url := service.Await(`url=(\S+)\n`)
	call := func(method, path, body string, wantStatus int) string {
		request, err := http.NewRequestWithContext(t.Context(), method, url+path, strings.NewReader(body))
		require.NoError(t, err)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.Equal(t, wantStatus, response.StatusCode, service.Output())
		return string(answer)
	}

	call(http.MethodGet, "/notes/a", "", http.StatusNotFound)
	for i := range 20 {
		text := fmt.Sprint("draft ", i)
		assert.Contains(t, call(http.MethodPut, "/notes/a", text, http.StatusOK), `"text":"`+text+`"`)
		assert.Contains(t, call(http.MethodGet, "/notes/a", "", http.StatusOK), `"text":"`+text+`"`)
	}
	call(http.MethodPut, "/notes/a", "\xff", http.StatusBadRequest)
	call(http.MethodGet, "/ratchet/readyz", "", http.StatusOK)
	assert.NoError(t, service.Signal(os.Interrupt), service.Output())
}
