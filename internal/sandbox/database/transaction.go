package database

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/ncruces/go-sqlite3"
)

// The trusted statements by which js/stored/storage.js nests transactions.
const (
	savepoint = "SAVEPOINT s"
	release   = "RELEASE s"
)

// A transaction is SQLite's current one. Some errors make SQLite undo all of it. If it had no writes but those of the
// statement that failed, nothing is lost, and the object goes on.
type transaction struct {
	begun, wrote bool
	savepoints   int
}

// Exec runs the statements of a query, and returns what the last gives for the parameters. Only a trusted
// query can use savepoints and the tables of key-value storage.
func (db *DB) Exec(trusted bool, text string, parameters []any) (result Result, err error) {
	if err := db.begin(); err != nil {
		return result, db.broken(err)
	}
	room := &db.file.room
	room.lenient, room.refused = trusted && strings.HasPrefix(text, "ROLLBACK"), false
	result, err = db.runRecovering(query{text, trusted}, parameters)
	room.lenient = true
	switch {
	case db.file.failed != nil:
		return result, db.broken(err)
	case room.refused || errors.Is(err, errNoMemory):
		return Result{}, db.undo(errNoRoom)
	case db.conn.GetAutocommit():
		return Result{}, db.undo(err)
	case err == nil && trusted && text == savepoint:
		db.savepoints++
	case err == nil && trusted && text == release:
		db.savepoints--
	}
	return result, err
}

func (db *DB) runRecovering(q query, parameters []any) (_ Result, err error) {
	defer recoverMemory(&err)
	return db.run(q, parameters)
}

func (db *DB) begin() (err error) {
	if db.begun {
		return nil
	}
	defer recoverMemory(&err)
	if db.conn == nil {
		db.file.room.lenient = true
		err = db.open()
	}
	if err == nil {
		_, err = db.run(query{"BEGIN", true}, nil)
	}
	db.begun = true
	return err
}

// undo deals with a statement that has cost the whole transaction, and returns its error.
func (db *DB) undo(cause error) error {
	if db.wrote || db.customized || db.config.Interrupt.Err() != nil {
		return db.broken(cause)
	}
	savepoints := db.savepoints
	db.Close()
	for range savepoints {
		if _, err := db.Exec(true, savepoint, nil); err != nil {
			return db.broken(err)
		}
	}
	return cause
}

// execute runs one statement.
func (db *DB) execute(statement *sqlite3.Stmt, parameters []any) (Result, error) {
	if statement.ReadOnly() {
		return db.step(statement, parameters)
	}
	room := &db.file.room
	if !room.fits(headroom) {
		return Result{}, errNoRoom
	}
	result, err := db.step(statement, parameters)
	// A statement that fails with OR FAIL keeps what it has written.
	db.wrote = db.wrote || !room.refused && !db.conn.GetAutocommit()
	return result, err
}

// keepEarlierWrites starts a new transaction of SQLite's if it can, so that the next statement cannot cost the writes
// before it. They still leave the child together. It is for statements that have not run before, and so may be large.
func (db *DB) keepEarlierWrites() {
	if !db.wrote || db.savepoints > 0 || db.customized {
		return
	}
	trusted, room := db.trusted, &db.file.room
	db.trusted, room.lenient = true, true
	// This fails, and changes nothing, while a deferred constraint is not met.
	if db.conn.Exec("COMMIT; BEGIN") == nil {
		db.file.keep()
		db.wrote = false
	}
	db.trusted, room.lenient = trusted, false
}

// Commit ends the transaction, if there is one, and returns the pages that have changed. If they are many, it first gives
// all but the last part of them to stage. Any other error than that of stage is a [BrokenError].
func (db *DB) Commit(stage func(part string) error) (changed string, err error) {
	if db.begun {
		db.transaction = transaction{}
		if _, err := db.runRecovering(query{"COMMIT", true}, nil); err != nil {
			return "", db.broken(err)
		}
		db.file.keep()
	} else if len(db.file.kept) == 0 {
		return "", nil
	}
	changed, more := db.file.take()
	for ; more; changed, more = db.file.take() {
		if err := stage(changed); err != nil {
			return "", err
		}
		if len(db.file.kept) <= partPages {
			db.file.kept, db.file.changed = maps.Collect(maps.All(db.file.kept)), map[int][]byte{} // A large map stays large.
		}
	}
	room := &db.file.room
	room.changes, room.cache = 0, min(db.file.pages*pageSize, cacheBytes)
	if !room.reserve(room.held()) && !db.customized {
		db.Close() // That drops its cache.
	}
	return changed, nil
}

func (db *DB) broken(err error) error {
	return BrokenError{fmt.Errorf("%w", cmp.Or(db.file.failed, err))}
}

var errNoMemory = errors.New("SQLite ran out of memory")

// recoverMemory turns the panic of a connection that is out of memory into an error.
func recoverMemory(err *error) {
	if fault := recover(); fault != nil {
		*err = fmt.Errorf("%w: %v", errNoMemory, fault)
	}
}
