// Package database is the SQLite of a stateful object, in the child that runs it. It has no file: it reads
// pages from the parent as it needs them, and hands over those that it changes.
package database

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/ext/fts5"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/itx/itx/internal/sandbox/frame"
)

const (
	maxMemory     = 64 << 20
	maxValueBytes = 2 << 20
	maxQueryBytes = 100 << 10
	keptQueries   = 64
	// ownPrefix starts the names of the tables that the object's own SQL cannot reach.
	ownPrefix = "_cf_"
)

var settings = fmt.Sprintf(`
PRAGMA page_size = %d; PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = OFF;
PRAGMA temp_store = FILE; PRAGMA max_page_count = %d; PRAGMA foreign_keys = ON; PRAGMA trusted_schema = OFF;`, pageSize, frame.MaxPages)

// connectionPragmas change how a connection behaves.
var connectionPragmas = []string{
	"defer_foreign_keys", "case_sensitive_like", "recursive_triggers", "ignore_check_constraints", "legacy_alter_table", "reverse_unordered_selects",
}

// pragmas are those that the object's own SQL may use.
var pragmas = append([]string{
	"table_list", "table_info", "table_xinfo", "index_list", "index_info", "index_xinfo", "foreign_key_list", "foreign_key_check",
	"foreign_keys", "quick_check", "optimize", "data_version", "user_version",
}, connectionPragmas...)

// Config describes a database.
type Config struct {
	// Name is unique in the process.
	Name string
	// Pages is how many it has, and Read returns some of them.
	Pages int
	Read  func(first, count int) (string, error)
	// MaxBytes bounds a result.
	MaxBytes int
	// Reserve is told how many bytes the database is about to hold in all, and says whether it may.
	Reserve func(bytes int) bool
	// Interrupt's Err is called now and then while a statement runs.
	Interrupt context.Context
}

// A BrokenError says that writes which seemed to have succeeded are lost. The database must not be used again.
type BrokenError struct{ Cause error }

func (e BrokenError) Error() string { return e.Cause.Error() }
func (e BrokenError) Unwrap() error { return e.Cause }

// A DB runs statements in one transaction, from the first to the next Commit.
type DB struct {
	config  Config
	file    *file
	conn    *sqlite3.Conn // nil until it is needed
	queries *simplelru.LRU[query, *sqlite3.Stmt]
	trusted bool // of the statement that is running
	transaction
	// customized says that the connection has temporary tables or settings of the object's, which a new one would lack.
	customized bool
}

type query struct {
	text    string
	trusted bool
}

// New returns a database that is opened by its first statement.
func New(config Config) *DB {
	db := &DB{config: config, file: &file{read: config.Read, pages: config.Pages, keptPages: config.Pages, kept: map[int][]byte{}, changed: map[int][]byte{}}}
	db.file.room.reserve = config.Reserve
	db.queries, _ = simplelru.NewLRU(keptQueries, func(_ query, s *sqlite3.Stmt) { _ = s.Close() }) // Its error was reported.
	return db
}

func (db *DB) open() (err error) {
	vfs.Register(db.config.Name, db.file)
	if db.conn, err = sqlite3.OpenContext(sqlite3.WithMaxMemory(context.Background(), maxMemory), "file:object?vfs="+db.config.Name); err != nil {
		return err
	}
	db.conn.SetInterrupt(db.config.Interrupt)
	db.conn.Limit(sqlite3.LIMIT_ATTACHED, 0)
	db.conn.Limit(sqlite3.LIMIT_LENGTH, maxValueBytes)
	db.conn.Limit(sqlite3.LIMIT_SQL_LENGTH, maxQueryBytes)
	_, err = db.conn.Config(sqlite3.DBCONFIG_DEFENSIVE, true)
	return errors.Join(err, fts5.Register(db.conn), db.conn.Exec(settings), db.conn.SetAuthorizer(db.authorize))
}

func (db *DB) authorize(action sqlite3.AuthorizerActionCode, first, second, schema, _ string) sqlite3.AuthorizerReturnCode {
	own := func(name string) bool {
		return len(name) >= len(ownPrefix) && strings.EqualFold(name[:len(ownPrefix)], ownPrefix)
	}
	allowed := !own(first) && !own(second)
	switch action {
	case sqlite3.AUTH_ATTACH, sqlite3.AUTH_DETACH, sqlite3.AUTH_TRANSACTION, sqlite3.AUTH_SAVEPOINT:
		allowed = false
	case sqlite3.AUTH_PRAGMA:
		allowed = slices.Contains(pragmas, strings.ToLower(first)) || first == "page_size" && second == ""
		db.customized = db.customized || !db.trusted && second != "" && slices.Contains(connectionPragmas, strings.ToLower(first))
	case sqlite3.AUTH_INSERT:
		db.customized = db.customized || schema == "temp"
	}
	if allowed || db.trusted {
		return sqlite3.AUTH_OK
	}
	return sqlite3.AUTH_DENY
}

// A Result is all that a query gave. A value is nil, a float64, a string or a []byte.
type Result struct {
	Columns []string
	Rows    [][]any
	Written int
}

func (db *DB) run(q query, parameters []any) (Result, error) {
	db.trusted = q.trusted
	before := db.conn.TotalChanges()
	statement, kept := db.queries.Get(q)
	for rest, first := q.text, true; !kept; first = false {
		var err error
		if statement, rest, err = db.conn.Prepare(rest); err != nil {
			return Result{}, err
		}
		if statement == nil {
			return Result{}, errors.New("the SQL has no statement")
		}
		if !q.trusted {
			db.keepEarlierWrites()
		}
		if isBlank(rest) {
			if first {
				db.queries.Add(q, statement)
			} else {
				defer statement.Close() //nolint:errcheck // Stepping reports its error.
			}
			break
		}
		if statement.BindCount() > 0 {
			err = errors.New("of several statements, only the last can have parameters")
		} else {
			_, err = db.execute(statement, nil)
		}
		_ = statement.Close() // It repeats that error.
		if err != nil {
			return Result{}, err
		}
	}
	defer statement.Reset() //nolint:errcheck // Stepping reports its error.
	result, err := db.execute(statement, parameters)
	result.Written = int(db.conn.TotalChanges() - before)
	return result, err
}

// isBlank reports whether SQL has only space, semicolons and comments.
func isBlank(text string) bool {
	for {
		text = strings.TrimLeft(text, " \t\r\n;")
		switch {
		case strings.HasPrefix(text, "--"):
			_, text, _ = strings.Cut(text, "\n")
		case strings.HasPrefix(text, "/*"):
			_, text, _ = strings.Cut(text[2:], "*/")
		default:
			return text == ""
		}
	}
}

func (db *DB) step(statement *sqlite3.Stmt, parameters []any) (result Result, err error) {
	if statement.BindCount() != len(parameters) {
		return result, fmt.Errorf("the SQL has %d parameters, and was given %d", statement.BindCount(), len(parameters))
	}
	for i, parameter := range parameters {
		switch parameter := parameter.(type) {
		case float64:
			err = statement.BindFloat(i+1, parameter)
		case string:
			err = statement.BindText(i+1, parameter)
		case []byte:
			err = statement.BindBlob(i+1, parameter)
		default:
			err = statement.BindNull(i + 1)
		}
		if err != nil {
			return result, err
		}
	}
	for size := 0; statement.Step(); {
		row := make([]any, statement.ColumnCount())
		for i := range row {
			size += 16
			switch statement.ColumnType(i) {
			case sqlite3.INTEGER, sqlite3.FLOAT:
				row[i] = statement.ColumnFloat(i)
			case sqlite3.TEXT:
				text := statement.ColumnText(i)
				row[i], size = text, size+len(text)
			case sqlite3.BLOB:
				blob := statement.ColumnBlob(i, []byte{})
				row[i], size = blob, size+len(blob)
			}
		}
		result.Rows = append(result.Rows, row)
		if size > db.config.MaxBytes {
			return Result{}, fmt.Errorf("the query's result is over %d MiB; read it in parts, with LIMIT", db.config.MaxBytes>>20)
		}
	}
	for i := range statement.ColumnCount() {
		result.Columns = append(result.Columns, statement.ColumnName(i))
	}
	return result, statement.Err()
}

// Pages returns the number of pages, as of the last Commit.
func (db *DB) Pages() int { return db.file.pages }

// Clear removes all that the database has.
func (db *DB) Clear() {
	db.Close()
	db.file.ahead = ""
	db.file.keptPages = 0
	clear(db.file.kept)
	db.file.undo()
}

// Close drops what has not been committed, and releases the memory.
func (db *DB) Close() {
	if db.conn == nil {
		return
	}
	defer db.file.undo()
	defer func() { db.file.room.scratch = 0 }()
	defer recoverMemory(new(error))
	defer vfs.Unregister(db.config.Name)
	conn := db.conn
	db.conn, db.transaction, db.customized = nil, transaction{}, false
	db.queries.Purge()
	for _, statement := range slices.Collect(conn.Stmts()) {
		_ = statement.Close() // Nothing is kept.
	}
	_ = conn.Close() // Likewise.
}
