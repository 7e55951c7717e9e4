//go:build !linux

package sandbox

import "os/exec"

func dieWithParent(*exec.Cmd) {}
