package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hashicorp/go-hclog"
	"github.com/segmentio/kafka-go"
	"gorm.io/gorm"

	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/schema"
)

// Note is both the event and the row. The clock is its version, so the last write
// wins. A service with a store of its own would take the version from there.
type Note struct {
	ID      string    `json:"id" gorm:"primaryKey"`
	SavedAt time.Time `json:"savedAt" ratchet:"version"`
	Text    string    `json:"text"`
}

var notes = schema.Projection[Note]{Topic: "notes"}

type noteAPI struct {
	db     *gorm.DB
	events *kafka.Writer
}

// put publishes the request's body as the note's text, and answers from the view.
func (a noteAPI) put(w http.ResponseWriter, r *http.Request) {
	text, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 64<<10))
	note := Note{ID: r.PathValue("id"), SavedAt: time.Now().UTC(), Text: string(text)}
	if err != nil || len(note.ID) > 200 || !isText(note.ID) || !isText(note.Text) {
		http.Error(w, "a note is up to 64 KiB of UTF-8 text, under an id of up to 200 bytes", http.StatusBadRequest)
		return
	}
	value, err := json.Marshal(note)
	if err == nil {
		err = a.events.WriteMessages(r.Context(), kafka.Message{Key: []byte(note.ID), Value: value})
	}
	if err != nil {
		fail(w, err)
		return
	}

	ctx, cancel := context.WithTimeout(r.Context(), 10*time.Second)
	defer cancel()
	switch err := projector.WaitFor(ctx, a.db, notes, note); {
	case errors.Is(err, context.DeadlineExceeded):
		w.WriteHeader(http.StatusAccepted) // the write is safe in Kafka, but does not show yet
	case err != nil:
		fail(w, err)
	default:
		a.get(w, r)
	}
}

func (a noteAPI) get(w http.ResponseWriter, r *http.Request) {
	var note Note
	switch err := a.db.WithContext(r.Context()).Take(&note, "id = ?", r.PathValue("id")).Error; {
	case errors.Is(err, gorm.ErrRecordNotFound):
		http.NotFound(w, r)
	case err != nil:
		fail(w, err)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(note) // fails only if the client has gone
	}
}

func isText(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, "\x00") }

func fail(w http.ResponseWriter, err error) {
	hclog.Default().Error("request failed", "error", err)
	http.Error(w, "try again later", http.StatusServiceUnavailable)
}
