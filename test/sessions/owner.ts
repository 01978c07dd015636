// An agent in a process of its own. Each line of input is an order, and gets one line of output.
import { createInterface } from "node:readline"
import * as Effect from "effect/Effect"
import { Agent } from "../../src/node.ts"

export type Order =
  | { readonly do: "run"; readonly id: string; readonly prompt: string }
  | { readonly do: "send"; readonly id: string; readonly to: string; readonly message: string }
  | { readonly do: "own" | "list" | "remove"; readonly id: string }

const obey = (agent: Agent["Type"], order: Order): Effect.Effect<unknown, { _tag: string; message: string }> => {
  const target = { sessionId: order.id, cwd: process.cwd() }
  switch (order.do) {
    case "run":
      return agent.run({ ...target, prompt: order.prompt })
    case "send":
      return agent.use(target, (_, delegation) => delegation.send(order.id, { to: order.to, message: order.message }))
    case "own":
      return agent.use(target, Effect.succeed)
    case "list":
      return agent.use(target, (_, delegation) => delegation.list(order.id))
    case "remove":
      return agent.remove(order.id)
  }
}

const serve = (agent: Agent["Type"]) =>
  Effect.async<void>((resume) => {
    createInterface({ input: process.stdin })
      .on("line", (line) => {
        const { n, ...order } = JSON.parse(line)
        obey(agent, order).pipe(
          Effect.match({
            onSuccess: (value) => ({ value }),
            onFailure: ({ _tag, message }) => ({ error: _tag, message })
          }),
          Effect.catchAllDefect((defect) => Effect.succeed({ error: "Defect", message: String(defect) })),
          Effect.map((reply) => console.log(JSON.stringify({ n, ...reply }))),
          Effect.runFork
        )
      })
      .on("close", () => resume(Effect.void))
    console.log(JSON.stringify({ n: 0 }))
  })

await Effect.runPromise(Effect.provide(Effect.flatMap(Agent, serve), Agent.layer))
