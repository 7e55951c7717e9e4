//go:build outside && unix

package outside

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/exampletest"
)

func TestANewModuleDependsOnAGitURL(t *testing.T) {
	dir := t.TempDir()
	// The snapshot stays out of the user's module cache, which still supplies the rest.
	proxy := strings.Fields(run(t, dir, "go env GOMODCACHE GOPROXY"))
	env := []string{
		"CLONE=" + clone(t), "GIT_CONFIG_GLOBAL=" + filepath.Join(t.TempDir(), "gitconfig"),
		"GOMODCACHE=" + t.TempDir(), "GOPROXY=file://" + proxy[0] + "/cache/download," + proxy[1], "GOPRIVATE=" + module,
	}
	run(t, dir, `
		git config --global url."file://$CLONE".insteadOf https://`+module+`
		cp "$CLONE/examples/minimal/main.go" .
		go mod init example.com/minimal
		go get `+module+`@main
		go mod tidy
		go build`, env...)

	s := exampletest.Start(t, "customers")
	s.Publish("customers", `{"id": "C-1", "email": "new@example.com", "version": 2}`, `{"id": "C-1", "email": "old@example.com", "version": 1}`)
	run(t, dir, "./minimal run --until-caught-up", s.Env()...)
	assert.Equal(t, []string{"C-1 new@example.com 2"}, s.Query("TABLE customers"))
	checkCommandLine(t, filepath.Join(dir, "minimal"), "customers")

	packages := run(t, dir, "go list -deps", env...)
	require.Contains(t, packages, module+"/projector\n")
	for _, unwanted := range []string{
		"kfake", "embedded-postgres", "/internal/sandbox", "testify", "go-cmp", "\ntesting\n",
		module + "/projections", module + "/schema/", "avro", "protocompile", "cloudevents",
	} {
		assert.NotContains(t, packages, unwanted)
	}
}

func TestGoInstall(t *testing.T) {
	bin := t.TempDir()
	run(t, clone(t), "git tag v0.9.0 && go install -buildvcs=true ./cmd/ratchet", "GOBIN="+bin)
	checkStockBinary(t, filepath.Join(bin, "ratchet"), "v0.9.0")
}

// RATCHET_TEST_ALL_PLATFORMS=1 builds the whole release, which takes minutes.
func TestAReleaseArchive(t *testing.T) {
	host := runtime.GOOS + "/" + runtime.GOARCH
	command, platforms := "scripts/release v1.2.3 "+host, []string{host}
	if os.Getenv("RATCHET_TEST_ALL_PLATFORMS") != "" {
		command, platforms = "scripts/release v1.2.3", []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"}
	}
	dist := t.TempDir()
	run(t, clone(t), command, "RATCHET_RELEASE_DIR="+dist)

	var sums string
	for _, platform := range platforms {
		name := "ratchet_v1.2.3_" + strings.Replace(platform, "/", "_", 1)
		archive, err := os.ReadFile(filepath.Join(dist, name+".tar.gz"))
		require.NoError(t, err)
		sums += fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(archive), name)

		run(t, dist, "tar -xzf "+name+".tar.gz")
		assert.FileExists(t, filepath.Join(dist, name, "docs", "cli.md"))
		info, err := buildinfo.ReadFile(filepath.Join(dist, name, "ratchet"))
		require.NoError(t, err)
		goos, goarch, _ := strings.Cut(platform, "/")
		assert.Contains(t, info.String(), "GOARCH="+goarch+"\nbuild\tGOOS="+goos+"\n")
		if platform == host {
			checkStockBinary(t, filepath.Join(dist, name, "ratchet"), "v1.2.3")
		}
	}
	assert.Equal(t, sums, run(t, dist, "cat ratchet_v1.2.3_checksums.txt"))
}

func checkStockBinary(t *testing.T, binary, version string) {
	t.Helper()
	dir := filepath.Dir(binary)
	assert.Equal(t, "ratchet version "+version+"\n", run(t, dir, "./ratchet --version"))
	checkCommandLine(t, binary, "product_search_view")

	s := exampletest.Start(t, "customers", "products")
	s.Publish("products", `{"productId": "P-1", "version": 7, "name": "Kettle", "price": 49.99}`, `{"productId": "P-1", "version": 6}`)
	run(t, dir, "./ratchet run --until-caught-up", s.Env()...)
	assert.Equal(t, []string{"P-1 7 49.99"}, s.Query("SELECT product_id, version, price FROM product_search_view"))
}

// checkCommandLine checks what works with no servers.
func checkCommandLine(t *testing.T, binary, projection string) {
	t.Helper()
	dir, name := filepath.Split(binary)
	assert.Regexp(t, "^"+name+` version \S+\n$`, run(t, dir, "./"+name+" --version"))
	assert.Contains(t, run(t, dir, `eval "$(./`+name+` completion bash)"; complete -p `+name), "-F __start_"+name)
	for _, shell := range []string{"zsh", "fish", "powershell"} {
		assert.Contains(t, run(t, dir, "./"+name+" completion "+shell), "__complete")
	}
	assert.Contains(t, run(t, dir, "./"+name+" __complete rep"), "replay\t")
	assert.Contains(t, run(t, dir, "./"+name+" __complete replay ''"), projection+"\n")
}
