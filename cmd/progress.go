package cmd

import (
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/ratchet/ratchet/replay"
)

// progress shows a bar on a terminal, and log lines anywhere else. Call done before printing a result.
func (a *app) progress(c *cobra.Command) (report func(replay.Progress), done func()) {
	if file, ok := c.ErrOrStderr().(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return progressBar(file)
	}
	var stage replay.Stage
	var logged time.Time
	return func(p replay.Progress) {
		switch {
		case p.Stage != stage:
			a.config.Logger.Info(string(p.Stage))
		case p.Total > 0 && time.Since(logged) > 5*time.Second:
			a.config.Logger.Info(string(p.Stage), "done", p.Done, "total", p.Total, "percent", 100*p.Done/p.Total)
		default:
			return
		}
		stage, logged = p.Stage, time.Now()
	}, func() {}
}

func progressBar(terminal *os.File) (report func(replay.Progress), done func()) {
	var stage replay.Stage
	var bar *progressbar.ProgressBar
	done = func() {
		if bar != nil {
			_ = bar.Exit() // a bar that cannot be drawn is no reason to fail
			fmt.Fprintln(terminal)
			bar = nil
		}
	}
	return func(p replay.Progress) {
		if p.Stage != stage {
			done()
			if stage = p.Stage; stage != replay.Loading {
				fmt.Fprintf(terminal, "%s...\n", stage)
			}
		}
		if p.Total == 0 {
			return
		}
		if bar == nil {
			bar = progressbar.NewOptions64(p.Total, progressbar.OptionSetWriter(terminal), progressbar.OptionSetDescription(string(stage)),
				progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetWidth(30))
		}
		_ = bar.Set64(min(p.Done, bar.GetMax64()))
	}, done
}
