import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import { StorageFailed } from "./errors.ts"
import type { LogId, Store } from "./WorkerStore.ts"

/** Stored with every record. A change to any stored shape needs a new version and a migration. */
export const formatVersion = 2

/** A stored list of records, one JSON object a line. */
export interface Log<Written, Read = Written> {
  readonly id: LogId
  readonly read: Effect.Effect<ReadonlyArray<Read>, StorageFailed>
  readonly append: (records: ReadonlyArray<Written>) => Effect.Effect<void, StorageFailed>
  readonly bytes: Effect.Effect<number, StorageFailed>
  readonly remove: Effect.Effect<void, StorageFailed>
}

/** Parses one stored record, or says what is wrong with it. */
export const recordParser = <A>(schema: Schema.Schema<A>): ((text: string) => Either.Either<A, string>) => {
  const decode = Schema.decodeUnknownEither(schema)
  const damaged = "is damaged. Repair it or restore it from a backup, or delete the session."
  return (text) => {
    const value = Either.getOrUndefined(Either.try((): unknown => JSON.parse(text)))
    if (!Predicate.isRecord(value) || typeof value.v !== "number") return Either.left(damaged)
    if (value.v > formatVersion)
      return Either.left(`has format version ${value.v}. Upgrade effect-subagent to open it.`)
    return Either.mapLeft(decode(value), () => damaged)
  }
}

export const recordText = (record: object): string => {
  const fields = JSON.stringify(record).slice(1)
  return `{"v":${formatVersion}${fields === "}" ? "" : ","}${fields}`
}

/** A damaged line fails the whole read, since skipping it could resurrect a worker or repeat a message. */
export const logOf = <A extends object>(schema: Schema.Schema<A>): ((store: Store, id: LogId) => Log<A>) => {
  const parse = recordParser(schema)
  return (store, id) => ({
    id,
    read: Effect.flatMap(
      Effect.suspend(() => store.read(id)),
      (lines) => {
        const records: Array<A> = []
        for (const [index, line] of lines.entries()) {
          if (line.trim() === "") continue
          const record = parse(line)
          if (Either.isLeft(record)) {
            return new StorageFailed({ path: `${id.dir}/${id.name}`, reason: `line ${index + 1} ${record.left}` })
          }
          records.push(record.right)
        }
        return Effect.succeed(records)
      }
    ),
    append: (records) => store.append(id, records.map(recordText)),
    bytes: Effect.suspend(() => store.bytes(id)),
    remove: Effect.suspend(() => store.remove(id))
  })
}
