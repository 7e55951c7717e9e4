//go:build outside && unix

package outside

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/ratchet/ratchet/internal/docscheck"
	"github.com/ratchet/ratchet/internal/exampletest"
	"github.com/ratchet/ratchet/internal/sandbox/testenv"
)

const module = "github.com/ratchet/ratchet"

func TestMain(m *testing.M) { testenv.Main(m) }

// shell prepares a script that stops at its first failure. Building as a release
// does lets every test share one set of compiled packages.
func shell(dir, script string, env ...string) *exec.Cmd {
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", script)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOFLAGS=-trimpath -buildvcs=false -modcacherw", "GIT_ALLOW_PROTOCOL=file")
	cmd.Env = append(cmd.Env, env...)
	return cmd
}

func run(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	return exampletest.Output(t, shell(dir, script, env...))
}

// clone makes a repository named ratchet, in a directory of its own, whose one
// commit is the working tree as it stands.
func clone(t *testing.T) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "ratchet")
	run(t, docscheck.Root(t), `
		git init --quiet --initial-branch=main "$CLONE"
		git --git-dir="$CLONE/.git" --work-tree=. add --all
		cd "$CLONE"
		git -c user.name=test -c user.email=test@example.com commit --quiet --message snapshot
		git checkout --quiet .`, "CLONE="+dir, "GIT_CONFIG_GLOBAL="+os.DevNull)
	return dir
}
