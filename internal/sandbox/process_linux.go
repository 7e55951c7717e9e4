package sandbox

import (
	"os/exec"
	"syscall"
)

// dieWithParent also takes cmd out of the terminal's process group, so that on
// Ctrl-C this program shuts down before its servers do.
func dieWithParent(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	cmd.SysProcAttr.Pdeathsig = syscall.SIGINT
}
