// What a client declares and answers, in both eras of the protocol.
import { fileURLToPath } from "node:url"
import {
  CLIENT_CAPABILITIES_META_KEY,
  type ClientCapabilities,
  inputResponse,
  type McpRequestContext,
  ProtocolError,
  ProtocolErrorCode,
  type Root,
  type Server,
  type ServerContext
} from "@modelcontextprotocol/server"
import * as Effect from "effect/Effect"
import { maxSeconds } from "../delegation/Arguments.ts"
import { clip, messageOf } from "../delegation/text.ts"
import { WorkspaceRefused } from "../sandbox/Policy.ts"
import type { Elicit } from "./Person.ts"

export type Request = ServerContext["mcpReq"]

/** Before revision 2026-07-28 a server sends requests of its own. Since then, it asks in a result and is called again. */
export interface Client {
  readonly server: Server
  readonly era: McpRequestContext["era"]
}

const rootsTimeoutMs = 10_000

export const capabilitiesOf = ({ server, era }: Client, { envelope }: Request): ClientCapabilities =>
  (era === "legacy"
    ? server.getClientCapabilities()
    : (envelope as Record<string, ClientCapabilities> | undefined)?.[CLIENT_CAPABILITIES_META_KEY]) ?? {}

/** An empty declaration means forms. */
export const showsForms = ({ elicitation }: ClientCapabilities): boolean =>
  elicitation !== undefined && (elicitation.form !== undefined || elicitation.url === undefined)

export const elicitOf = ({ server, era }: Client): Elicit | undefined =>
  era === "modern"
    ? undefined
    : (form) =>
        Effect.orElseSucceed(
          // The question's own lapse ends the wait.
          Effect.tryPromise((signal) => server.elicitInput(form, { signal, timeout: maxSeconds * 1000 })),
          () => ({ action: "cancel" })
        )

const unknownRoot = (error: unknown): WorkspaceRefused =>
  new WorkspaceRefused({
    workspace: "of the client",
    problem: `is not known (${clip(messageOf(error), 200)})`,
    remedy: "Call again, or start the server with --workspace"
  })

/** Asked for each call, since a client can move to another root with no notice. Undefined when it has yet to be asked. */
export const rootsOf = (
  { server, era }: Client,
  { inputResponses }: Request
): Effect.Effect<ReadonlyArray<Root> | undefined, WorkspaceRefused> => {
  if (era === "modern") {
    const response = inputResponse(inputResponses, "roots")
    return Effect.succeed(response.kind === "roots" ? response.roots : undefined)
  }
  return Effect.tryPromise((signal) => server.listRoots(undefined, { signal, timeout: rootsTimeoutMs })).pipe(
    Effect.map(({ roots }) => roots),
    Effect.catchAll(({ error }) =>
      error instanceof ProtocolError && error.code === Number(ProtocolErrorCode.MethodNotFound)
        ? Effect.succeed([])
        : unknownRoot(error)
    )
  )
}

/** A client lists its project first, and then any further folders. */
export const firstRoot = ([root]: ReadonlyArray<Root>): Effect.Effect<string | undefined, WorkspaceRefused> =>
  Effect.try({ try: () => root && fileURLToPath(root.uri), catch: unknownRoot })
