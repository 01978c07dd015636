import * as Schema from "@effect/schema/Schema"
import * as Either from "effect/Either"
import { StorageFailed } from "../delegation/errors.ts"
import { recordParser, recordText } from "../delegation/Log.ts"
import { Tier } from "../delegation/Tier.ts"
import { readText } from "./disk.ts"

/** No field has a default, so a damaged file can never mean a wider tier or a lower depth. */
const Stored = Schema.Struct({
  id: Schema.String,
  root: Schema.String,
  /** Worker ids from the root down to this session. */
  line: Schema.Array(Schema.String),
  depth: Schema.Int.pipe(Schema.nonNegative()),
  tier: Tier,
  /** A real path. */
  workspace: Schema.String.pipe(Schema.startsWith("/")),
  tenant: Schema.optional(Schema.String),
  /** Milliseconds since 1970. */
  created_at: Schema.Number
})

/** A session. It is stored as `meta.json` for a root, and without its directory, so that a home can be moved. */
export type Meta = typeof Stored.Type & { readonly dir: string }

const parse = recordParser(Stored)

export const metaPath = (dir: string): string => `${dir}/meta.json`

export const metaText = (meta: Meta): string => `${recordText({ ...meta, dir: undefined })}\n`

/** Throws `StorageFailed` when the file is missing or damaged. */
export const readMeta = (dir: string): Meta => {
  const path = metaPath(dir)
  const stored = Either.getOrThrowWith(
    parse(readText(path) ?? ""),
    (problem) => new StorageFailed({ path, reason: `it ${problem}` })
  )
  return { ...stored, dir }
}
