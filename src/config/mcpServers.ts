import * as ArrayFormatter from "@effect/schema/ArrayFormatter"
import * as Schema from "@effect/schema/Schema"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import { maxSeconds } from "../delegation/Arguments.ts"
import { nearest } from "../delegation/nearest.ts"

// The keys are those of Codex's [mcp_servers], so that an entry can be copied, with two lists added for the tiers.
// No message quotes a value, which may be a key.

const expecting = <A, I>(schema: Schema.Schema<A, I>, expected: string) =>
  Schema.optionalWith(Schema.annotations(schema, { message: () => ({ message: expected, override: true }) }), {
    exact: true
  })

const text = expecting(Schema.String, "text in quotes")
const list = expecting(Schema.Array(Schema.String), 'a list such as ["a", "b"]')
const texts = expecting(
  Schema.Record({ key: Schema.String, value: Schema.String }),
  'a table such as { NAME = "text" }'
)
const seconds = expecting(
  Schema.Number.pipe(Schema.positive(), Schema.lessThanOrEqualTo(maxSeconds)),
  `a number of seconds above 0 and up to ${maxSeconds}`
)

const overStdio = { command: text, args: list, env: texts, env_vars: list, cwd: text }
const overHttp = { url: text, bearer_token_env_var: text, http_headers: texts }

const McpServer = Schema.Struct({
  ...overStdio,
  ...overHttp,
  description: text,
  enabled: expecting(Schema.Boolean, "true or false"),
  enabled_tools: list,
  disabled_tools: list,
  read_only_tools: list,
  workspace_write_tools: list,
  startup_timeout_sec: seconds,
  tool_timeout_sec: seconds
})
export type McpServer = typeof McpServer.Type

export interface Mistake {
  readonly key: string
  /** Follows the key in a sentence. */
  readonly problem: string
  readonly fix: string
}

/** One table under `[mcp_servers]`. */
export const readMcpServer = (name: string, written: unknown): Either.Either<McpServer, Mistake> => {
  const refuse = (key: string, problem: string, fix: string) => Either.left({ key, problem, fix })
  if (!Predicate.isRecord(written)) return refuse(name, "is not a server", "Start each with a line [mcp_servers.NAME]")
  if (!/^[a-z\d][\w-]{0,39}$/i.test(name) || name.includes("__")) {
    return refuse(name, "cannot name a server", 'Use up to 40 letters, digits, "-" and single "_"')
  }
  const entry = Record.mapKeys(written, (key) => key.toLowerCase().replaceAll("-", "_"))
  if (Record.size(entry) < Record.size(written)) return refuse(name, "has a key twice", "Keep one of the two lines")
  const keys = Object.keys(McpServer.fields)
  const unknown = Object.keys(entry).find((key) => !keys.includes(key))
  if (unknown !== undefined) {
    const meant = nearest(unknown, keys)
    const fix = meant ? `Change it to ${meant}` : `Move it above the first [table], or use one of ${keys.join(", ")}`
    return refuse(unknown, `is not a setting of the server ${name}`, fix)
  }
  const decoded = Schema.decodeUnknownEither(McpServer)(entry)
  if (Either.isLeft(decoded)) {
    const [issue] = ArrayFormatter.formatErrorSync(decoded.left)
    return refuse(String(issue?.path[0]), `is not valid for the server ${name}`, `Set it to ${issue?.message}`)
  }
  const { command, url } = decoded.right
  if (!command && !url) return refuse(name, "has neither a command nor a url", "Add one of them")
  const stray = Object.keys(command ? overHttp : overStdio).find((key) => key in entry)
  if (stray !== undefined) return refuse(stray, `does not go with ${command ? "command" : "url"}`, "Remove one of them")
  return url === undefined || (/^https?:\/\/[^/@]+(\/|$)/i.test(url) && URL.canParse(url))
    ? Either.right(decoded.right)
    : refuse("url", `is not valid for the server ${name}`, "Set it to an http or https URL without a password")
}
