import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { vi } from "vitest"
import { Sandbox } from "../../src/sandbox/Sandbox.ts"
import { Reply } from "../../src/testing/index.ts"
import { describeFenced, withoutOverlays } from "../sandbox/enforcer.ts"
import { answer, delegate, makeIsolated } from "./isolation.ts"

/** A project on a machine with another sandbox than this one's. */
const onMachine = (sandbox: typeof Sandbox.layer, setup: string) =>
  Effect.acquireUseRelease(
    Effect.sync(() => vi.spyOn(Sandbox, "layer", "get").mockReturnValue(sandbox)),
    () => makeIsolated(setup),
    (spy) => Effect.sync(() => spy.mockRestore())
  )

const withoutBubblewrap = Sandbox.layerFrom([])

const dependencies = "mkdir node_modules; (cd node_modules; echo one > dep; touch $(seq 1100))"
const repository = "git init -q -b main; echo node_modules > .gitignore; echo a > a; git add -A; git commit -qm Start"
const commit = "git -c user.name=W -c user.email=w@example.com commit -qam Work"

describeFenced("without overlays", () => {
  it.scopedLive("a copy has a duplicate of each ignored folder", () =>
    Effect.gen(function* () {
      const { isolated, sh } = yield* onMachine(yield* withoutOverlays, `${repository}; ${dependencies}`)
      yield* isolated(["echo two >> node_modules/dep", "cp node_modules/dep seen; rm -r node_modules"])
      expect(sh("cat seen node_modules/dep")).toBe("one\ntwo\none\n")
    })
  )
})

it.scopedLive("without bubblewrap, a worker with full access is given its copy at another path", () =>
  Effect.gen(function* () {
    const setup = `mkdir ../main; cd ../main; ${repository}; git worktree add -q ../project; cd ../project; ${dependencies}`
    const { isolated, sh, heard, home, workspace, model } = yield* onMachine(withoutBubblewrap, setup)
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
    const { isolated, model } = yield* onMachine(withoutBubblewrap, "git init -q ..")
    expect((yield* isolated(["touch x"], {}, "danger-full-access")).message).toContain('isolation "none"')
    expect(model.requests).toEqual([])
  })
)
