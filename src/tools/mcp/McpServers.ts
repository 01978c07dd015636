import { resolve } from "node:path"
import type { CallToolResult, Client, Tool } from "@modelcontextprotocol/client"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Record from "effect/Record"
import type * as Scope from "effect/Scope"
import type { McpServer } from "../../config/mcpServers.ts"
import type { Settings } from "../../config/Settings.ts"
import { clip, codeOf } from "../../delegation/text.ts"
import { within } from "../../delegation/within.ts"
import type { Address, Connection } from "./connect.ts"

export type McpSettings = Pick<Settings, "mcpServers" | "env" | "userHome">

export interface Failure {
  readonly problem: string
  /** For the operator only. */
  readonly stderr?: string | undefined
}

/** The operator's servers by name. Each starts on first use, is shared by all sessions, and starts anew if it has ended. */
export interface McpServers {
  readonly list: (name: string) => Effect.Effect<ReadonlyArray<Tool>, Failure>
  /** An interrupt tells the server to cancel the call. */
  readonly call: (name: string, tool: string, args: Record<string, unknown>) => Effect.Effect<CallToolResult, Failure>
}

const defaultStartSeconds = 30
const defaultCallSeconds = 60

const addressOf = (server: McpServer, { env, userHome }: McpSettings): Either.Either<Address, Failure> => {
  const { command, url = "", bearer_token_env_var: variable } = server
  if (command === undefined) {
    const token = variable === undefined ? undefined : env[variable]?.trim()
    if (variable !== undefined && !/^[ -~]+$/.test(token ?? "")) {
      return Either.left({ problem: `the variable ${variable} does not hold its token` })
    }
    return Either.right({
      url,
      headers: { ...server.http_headers, ...(token && { authorization: `Bearer ${token}` }) }
    })
  }
  const names = ["PATH", "HOME", ...(server.env_vars ?? [])]
  const passed = Record.filter(env, (value, name): value is string => value !== undefined && names.includes(name))
  const expanded = (path: string): string => path.replace(/^~(?=\/|$)/, () => userHome)
  return Either.right({
    command: expanded(command),
    args: server.args ?? [],
    env: { ...passed, ...server.env },
    // Never a workspace, where a session could plant what `npx` or `python -m` would run outside the fence.
    cwd: resolve(userHome, expanded(server.cwd ?? "."))
  })
}

/** Every server that was started is stopped when the scope closes. */
export const makeMcpServers: (settings: McpSettings) => Effect.Effect<McpServers, never, Scope.Scope> =
  Effect.fnUntraced(function* (settings) {
    const current = new Map<string, Connection>()
    const unclosed = new Set<Connection>()
    yield* Effect.addFinalizer(() =>
      Effect.promise(() => Promise.allSettled([...unclosed].map(({ close }) => close())))
    )

    const retire = (name: string, connection: Connection): void => {
      if (current.get(name) !== connection) return
      current.delete(name)
      void Promise.allSettled([connection.close()]).then(() => unclosed.delete(connection))
    }

    const request = Effect.fnUntraced(function* <A>(
      name: string,
      send: (client: Client, options: { signal: AbortSignal; timeout: number }) => Promise<A>
    ) {
      const server = settings.mcpServers[name] ?? {}
      const {
        startup_timeout_sec: startSeconds = defaultStartSeconds,
        tool_timeout_sec: seconds = defaultCallSeconds
      } = server
      const address = yield* addressOf(server, settings)
      const { connect, isBroken } = yield* Effect.promise(() => import("./connect.ts"))
      const open = (): Connection => {
        const opened: Connection = connect(address, startSeconds * 1000, () => retire(name, opened))
        opened.ready.catch(() => retire(name, opened))
        current.set(name, opened)
        unclosed.add(opened)
        return opened
      }
      const connection = yield* Effect.try({
        try: () => current.get(name) ?? open(),
        catch: (error): Failure => ({ problem: `it did not start: ${codeOf(error) ?? "its settings are not valid"}` })
      })
      const failure = (problem: string): Failure => ({ problem: clip(problem, 1000), stderr: connection.stderr() })
      yield* Effect.tryPromise({
        try: () => connection.ready,
        catch: (error) => failure(`it did not start: ${connection.explain(error)}`)
      })
      const reply = Effect.tryPromise({
        // The client's own limit is for one page of a list, and ours for the whole.
        try: (signal) => send(connection.client, { signal, timeout: 2 * seconds * 1000 }),
        catch: (error) => {
          if (isBroken(error)) retire(name, connection)
          return failure(connection.explain(error))
        }
      })
      return yield* within(reply, seconds * 1000, () =>
        failure(`it gave no reply within ${seconds}s. The call may still have had its effect`)
      )
    })

    return {
      list: (name) => request(name, async (client, options) => (await client.listTools(undefined, options)).tools),
      call: (name, tool, args) =>
        request(name, (client, options) => client.callTool({ name: tool, arguments: args }, options))
    }
  })
