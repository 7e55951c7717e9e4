package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// SQLSTATEs that Ratchet raises through _ratchet.expect.
const (
	codeSuperseded = "RT001" // the generation's state or the projection's amendments changed
	codeMoved      = "RT002" // a checkpoint is not where this writer left it
	codeContended  = "RT003" // a row changed between its lookup and its write
)

// PostgreSQL's own SQLSTATEs.
const (
	codeNotNull           = "23502"
	codeUnique            = "23505"
	codeCheck             = "23514"
	codeReadOnly          = "25006"
	codeSerialization     = "40001"
	codeDeadlock          = "40P01"
	codeNoPrivilege       = "42501"
	codeUndefinedTable    = "42P01"
	codeUndefinedFunction = "42883"
	codeDependents        = "2BP01"
	codeNoSchema          = "3F000"
	codeLockTimeout       = "55P03"
)

// ObstacleError is something in the database that a person has to resolve.
// Retrying does not help.
type ObstacleError struct{ Message string }

func (e *ObstacleError) Error() string { return e.Message }

func obstacle(format string, args ...any) error {
	return &ObstacleError{fmt.Sprintf(format, args...)}
}

func sqlState(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}

func hasCode(err error, codes ...string) bool { return slices.Contains(codes, sqlState(err)) }

// IsSuperseded reports that a writer must read its generation's state again.
func IsSuperseded(err error) bool { return hasCode(err, codeSuperseded) }

// IsMoved reports that another writer, or a restore, moved a checkpoint.
func IsMoved(err error) bool { return hasCode(err, codeMoved) }

// IsContended reports that another writer was changing the same keys.
func IsContended(err error) bool {
	return hasCode(err, codeContended, codeUnique, codeDeadlock, codeSerialization)
}

// IsLockTimeout reports that a lock was not granted in time.
func IsLockTimeout(err error) bool { return hasCode(err, codeLockTimeout) }

// IsSilent reports that the database did not answer in time.
func IsSilent(err error) bool { return errors.Is(err, context.DeadlineExceeded) }

// IsDenied reports that the role lacks a privilege.
func IsDenied(err error) bool { return hasCode(err, codeNoPrivilege) }

// IsRejected reports that PostgreSQL refused a value: a data exception (22), a
// constraint on the row itself, or a limit such as an index entry's size (54).
func IsRejected(err error) bool {
	code := sqlState(err)
	return strings.HasPrefix(code, "22") || strings.HasPrefix(code, "54") || code == codeNotNull || code == codeCheck
}

// rejectedError keeps PostgreSQL's message, which may quote the value, out of logs.
type rejectedError struct{ cause *pgconn.PgError }

func (e rejectedError) Unwrap() error { return e.cause }

func (e rejectedError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("PostgreSQL rejected a value (SQLSTATE %s) %s", e.cause.Code, e.cause.ConstraintName))
}

func withoutValues(err error) error {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && IsRejected(err) {
		return rejectedError{pgErr}
	}
	return err
}

// IsMissing reports that a table or the bookkeeping schema does not exist.
func IsMissing(err error) bool { return hasCode(err, codeUndefinedTable, codeNoSchema) }
