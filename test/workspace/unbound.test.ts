// Machines with less than this one has. Only the detection is replaced.
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { vi } from "vitest"
import { Reply } from "../../src/testing/index.ts"
import { describeFenced } from "../sandbox/enforcer.ts"
import { answer, delegate, makeIsolated } from "./isolation.ts"

const machine = vi.hoisted(() => ({ hasBubblewrap: true }))

vi.mock("../../src/sandbox/Enforcer.ts", async (original) => {
  const real = await original<typeof import("../../src/sandbox/Enforcer.ts")>()
  const detectEnforcer: typeof real.detectEnforcer = (folders) =>
    Effect.map(real.detectEnforcer(machine.hasBubblewrap ? folders : []), (it) => ({ ...it, hasOverlays: false }))
  return { ...real, detectEnforcer }
})

const dependencies = "mkdir node_modules; (cd node_modules; echo one > dep; touch $(seq 1100))"
const repository = "git init -q -b main; echo node_modules > .gitignore; echo a > a; git add -A; git commit -qm Start"
const commit = "git -c user.name=W -c user.email=w@example.com commit -qam Work"

describeFenced("without overlays", () => {
  it.scopedLive("a copy has a duplicate of each ignored folder", () =>
    Effect.gen(function* () {
      machine.hasBubblewrap = true
      const { isolated, sh } = yield* makeIsolated(`${repository}; ${dependencies}`)
      yield* isolated(["echo two >> node_modules/dep", "cp node_modules/dep seen; rm -r node_modules"])
      expect(sh("cat seen node_modules/dep")).toBe("one\ntwo\none\n")
    })
  )
})

it.scopedLive("without bubblewrap, a worker with full access is given its copy at another path", () =>
  Effect.gen(function* () {
    machine.hasBubblewrap = false
    const setup = `mkdir ../main; cd ../main; ${repository}; git worktree add -q ../project; cd ../project; ${dependencies}`
    const { isolated, sh, heard, home, workspace, model } = yield* makeIsolated(setup)
    const { merge } = yield* isolated(
      [
        `cat node_modules/dep >> a; rm -r node_modules; ${commit}; pwd`,
        Reply.call("write", { path: `${workspace}/stray`, content: "" }),
        delegate(),
        `echo nested >> a; ${commit}`,
        answer
      ],
      {},
      "danger-full-access"
    )
    const [place] = heard[0]!.split("\n")
    expect(place).toMatch(`${home}/copies/`)
    expect(model.requests[0]!.body).toContain(`The workspace is ${place}`)
    expect(heard[1]).toContain(`Your private copy is at ${place}`)
    expect(sh(`cat a node_modules/dep; git log --format=%s; git log --format=%s ${merge.branch}; ls`)).toBe(
      "a\none\nnested\none\nStart\nWork\nStart\na\nnode_modules\n"
    )
  })
)

it.scopedLive("without bubblewrap, a copy of a repository's subfolder is refused, and the worker does not run", () =>
  Effect.gen(function* () {
    machine.hasBubblewrap = false
    const { isolated, model } = yield* makeIsolated("git init -q ..")
    expect((yield* isolated(["touch x"], {}, "danger-full-access")).message).toContain('isolation "none"')
    expect(model.requests).toEqual([])
  })
)
