import { McpServer } from "@modelcontextprotocol/server"
import { StdioServerTransport, serveStdio } from "@modelcontextprotocol/server/stdio"
import * as Effect from "effect/Effect"
import * as ExecutionStrategy from "effect/ExecutionStrategy"
import * as FiberSet from "effect/FiberSet"
import * as Scope from "effect/Scope"
import manifest from "../../package.json" with { type: "json" }
import { Agent } from "../agent/Agent.ts"
import type { Tier } from "../delegation/Tier.ts"
import { newRootId } from "../sessions/roots.ts"
import { makeCallHandler } from "./calls.ts"
import { type Client, elicitOf, type Request } from "./client.ts"
import { makePerson } from "./Person.ts"
import { makeSeats } from "./Seats.ts"
import { listTools, toolNames } from "./tools.ts"

export interface McpOptions {
  /** The session to continue, or to create under this id. Without it, the connection gets a new one. */
  readonly sessionId?: string | undefined
  /** Without it, each call works in the client's current root, or else in this process's directory. */
  readonly workspace?: string | undefined
  readonly sandbox?: Tier | undefined
  /** The longest that a call blocks before it reports its worker as running. 0 is no limit. */
  readonly waitSeconds: number
}

/** A cancellation can come in the same read as its call, and then the call never starts. */
const untilAborted = <A, E>(effect: Effect.Effect<A, E>, signal: AbortSignal): Effect.Effect<A, E> =>
  Effect.withFiberRuntime((fiber) => {
    signal.addEventListener("abort", () => fiber.unsafeInterruptAsFork(fiber.id()))
    return signal.aborted ? Effect.interrupt : effect
  })

/** The handlers are set directly, with no validator before them, so a model reads our own argument errors. */
const makeServer = Effect.fnUntraced(function* (
  agent: Agent["Type"],
  { sessionId = newRootId(), workspace, sandbox, waitSeconds }: McpOptions,
  era: Client["era"]
) {
  const mcp = new McpServer({ name: manifest.name, version: manifest.version })
  const client: Client = { server: mcp.server, era }
  const person = yield* makePerson(agent, elicitOf(client))
  const maxWait = waitSeconds === 0 ? undefined : waitSeconds
  const seats = yield* makeSeats(agent, person, { sessionId, cwd: workspace ?? process.cwd(), sandbox, maxWait })
  const followsRoots = workspace === undefined
  const call = yield* makeCallHandler({ client, seats, person, followsRoots, toolNames: toolNames(agent.settings) })

  const runPromise = yield* FiberSet.makeRuntimePromise()
  const run = <A, E>(effect: Effect.Effect<A, E>, { signal }: Request): Promise<A> =>
    runPromise(untilAborted(effect, signal))
  mcp.server.registerCapabilities({ tools: {} })
  mcp.server.setRequestHandler("tools/list", async (_, { mcpReq }) => ({
    tools: await run(listTools(agent.settings, seats.current()), mcpReq)
  }))
  mcp.server.setRequestHandler("tools/call", ({ params }, { mcpReq }) => run(call(params, mcpReq), mcpReq))
  return mcp
})

/** Serves the subagent tools on stdin and stdout. When the client goes, it stops every worker and ends. */
export const serveMcp: (options: McpOptions) => Effect.Effect<void, never, Agent> = Effect.fnUntraced(function* (
  options: McpOptions
) {
  const agent = yield* Agent
  const scope = yield* Effect.flatMap(Effect.scope, (outer) => Scope.fork(outer, ExecutionStrategy.sequential))
  const runPromise = yield* FiberSet.makeRuntimePromise()
  const closed = yield* Effect.makeLatch()

  class Transport extends StdioServerTransport {
    override close(): Promise<void> {
      closed.unsafeOpen()
      return super.close()
    }
  }
  yield* Effect.acquireRelease(
    Effect.sync(() =>
      serveStdio(({ era }) => runPromise(Scope.extend(makeServer(agent, options, era), scope)), {
        transport: new Transport()
      })
    ),
    (connection) => Effect.promise(() => connection.close())
  )
  yield* closed.await
}, Effect.scoped)
