// Command bookshop keeps the view "books" in step with the topic "books".
package main

import (
	"github.com/ratchet/ratchet/cmd"
	"github.com/ratchet/ratchet/schema"
)

type Book struct {
	ISBN    string `json:"isbn" gorm:"primaryKey"`
	Version int64  `json:"version" ratchet:"version"`
	Title   string `json:"title"`
}

var books = schema.Projection[Book]{Topic: "books"}

func main() { cmd.Main(books) }
