import { assert, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { Tier } from "../../src/delegation/Tier.ts"
import { checkWorkspace, describePolicy } from "../../src/sandbox/Policy.ts"
import { makeWorld } from "../tools/world.ts"

it.scoped("refuses only the workspaces that would undo their tier", () =>
  Effect.gen(function* () {
    const { home, stateHome, workspace, base } = yield* makeWorld()
    const allowed = (workspace: string, state = stateHome) =>
      Effect.filter(Tier.literals, (tier) => Effect.isSuccess(checkWorkspace({ tier, workspace, stateHome: state })))
    assert.deepStrictEqual(yield* allowed(workspace), [...Tier.literals])
    assert.deepStrictEqual(yield* allowed(`${stateHome}-2`), [...Tier.literals])
    for (const around of [home, base, "/"]) {
      assert.deepStrictEqual(yield* allowed(around), ["read-only", "danger-full-access"])
    }
    assert.deepStrictEqual(yield* allowed(workspace, `${workspace}/.state`), ["read-only", "danger-full-access"])
    assert.deepStrictEqual(yield* allowed(`${stateHome}/sessions`), ["danger-full-access"])
  })
)

it.scoped("tells a model whether it has a network", () =>
  Effect.gen(function* () {
    const { policy } = yield* makeWorld()
    expect(describePolicy({ ...policy, network: true })).not.toContain("no network")
    expect(describePolicy({ ...policy, network: true, tier: "read-only" })).toContain("no network")
  })
)
