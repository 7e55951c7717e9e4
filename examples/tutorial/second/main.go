// Command bookshop keeps the view "books" in step with the topic "books".
package main

import (
	"github.com/ratchet/ratchet/cmd"
	"github.com/ratchet/ratchet/schema"
)

type Book struct {
	ISBN    string `gorm:"primaryKey"`
	Version int64  `ratchet:"version"`
	Title   string
	InStock bool `gorm:"index"`
}

type BookChanged struct {
	ISBN      string `json:"isbn"`
	Version   int64  `json:"version"`
	Title     string `json:"title"`
	Copies    int    `json:"copies"`
	Withdrawn bool   `json:"withdrawn"`
}

func toRow(e BookChanged, _ schema.Record) (schema.Change[Book], error) {
	book := Book{ISBN: e.ISBN, Version: e.Version, Title: e.Title, InStock: e.Copies > 0}
	if e.Withdrawn {
		return schema.Delete(book), nil
	}
	return schema.Upsert(book), nil
}

var books = schema.Projection[Book]{
	Topic:    "books",
	Revision: 2,
	Events:   []schema.Handler[Book]{schema.OnAny(toRow)},
}

func main() { cmd.Main(books) }
