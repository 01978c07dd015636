import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { compact } from "../../src/agent/compaction.ts"
import type { Message } from "../../src/delegation/Message.ts"
import { Reply } from "../../src/testing/index.ts"
import { protocols, setup, user } from "../model/harness.ts"
import { makeWorld } from "../tools/world.ts"
import { makeStage } from "./stage.ts"

/** A PNG's header, and filler. */
const png = (width: number, height: number, bytes = 100) => {
  const file = Buffer.alloc(bytes)
  file.write("89504e470d0a1a0a0000000d49484452", "hex")
  file.writeUInt32BE(width, 16)
  file.writeUInt32BE(height, 20)
  return file
}

const round = (...data: Array<string>): Array<Message> => {
  const calls = data.map((id) => ({ id: `call_${id}`, name: "read", arguments: "{}" }))
  const results = data.map((id): Message => {
    const image = { type: "image/png", width: 1500, height: 1000, data: `DATA${id}x` }
    return { role: "tool", callId: `call_${id}`, name: "read", text: "[image]", failed: false, image }
  })
  return [{ role: "assistant", text: "", calls }, ...results]
}

const shownIn = (body: string) => Array.from(body.matchAll(/DATA(\w+)x/g), ([, id]) => id)

const shapes = {
  chat: '{"type":"image_url","image_url":{"url":"data:image/png;base64,DATAax"}}',
  anthropic: '{"type":"image","source":{"type":"base64","media_type":"image/png","data":"DATAax"}}',
  openai: '{"type":"input_image","image_url":"data:image/png;base64,DATAax"}'
}

for (const protocol of protocols) {
  it.scopedLive(`${protocol} carries images, and a refused one becomes a note without hiding the others`, () =>
    Effect.gen(function* () {
      const { ask, server } = yield* setup(
        ({ body }) => (body.includes("DATAbadx") ? Reply.error(400, "Could not process it") : Reply.text("Seen.")),
        protocol
      )
      const messages = [user("Look"), ...round("a", "b")]
      yield* ask({ messages })
      const reply = yield* ask({ messages: [...messages, ...round("bad")] })
      expect(reply.message.text).toBe("Seen.")
      const bodies = server.requests.map(({ body }) => body)
      expect(bodies[0]).toContain(shapes[protocol])
      expect(bodies.map((body) => shownIn(body).join())).toEqual(["a,b", "a,b,bad", "a,b"])
      expect(bodies[2]).toContain("You cannot see this image")
    })
  )
}

it.scopedLive("a request has only the latest images, and one that is refused for another reason still fails", () =>
  Effect.gen(function* () {
    const { ask, server } = yield* setup(() => Reply.error(404, "No such model"))
    const rounds = Array.from({ length: 22 }, (_, index) => round(`${index}`))
    const error = yield* Effect.flip(ask({ messages: [user("Look"), ...rounds.flat()] }))
    expect(error.message).toContain("No such model")
    const [first] = server.requests
    expect(shownIn(first!.body).join()).toBe("11,12,13,14,15,16,17,18,19,20,21")
    expect(first!.body).toContain("no longer shown")
  })
)

it.scopedLive("an image counts by its pixels, and is still there after a restart and in a fork", () =>
  Effect.gen(function* () {
    const file = png(640, 480, 2_000_000)
    const tokens = { input_tokens: 3000, output_tokens: 10 }
    const { start, workspace, model } = yield* makeStage(({ messages }) => {
      if (messages.length === 1) return Reply.call("read", { path: "shot" }, { tokens })
      const isAsked = messages.at(-1)?.text === "again"
      return isAsked
        ? Reply.call("subagent", { prompt: "job", context: "fork" }, { tokens })
        : Reply.text("Done.", { tokens })
    })
    writeFileSync(join(workspace, "shot"), file)
    for (const prompt of ["look", "again"]) {
      const agent = start({ contextTokens: 16_000 })
      yield* Effect.scoped(Effect.flatMap(agent, ({ run }) => run({ sessionId: "s", prompt, cwd: workspace })))
    }
    const [, ...later] = model.requests
    expect(later.map(({ body }) => body.includes(file.toString("base64")))).toEqual([true, true, true, true])
    expect(later[0]!.body).toContain("[image/png, 640x480, 2000000 bytes]")
  })
)

it.effect("compaction drops old images, and keeps the one that the model has yet to see", () =>
  Effect.gen(function* () {
    const rounds = Array.from({ length: 10 }, (_, index) => round(`${index}`))
    const shorter = yield* compact([user("Look"), ...rounds.flat()], false, () => Effect.succeed("Summary."))
    expect(shownIn(JSON.stringify(shorter))).toEqual(["7", "8", "9"])
    const alone = yield* compact([user("Look"), ...round("a")], false, () => Effect.succeed("Summary."))
    expect(alone?.at(-1)).toEqual(expect.objectContaining({ text: expect.stringContaining("left out") }))
    expect(shownIn(JSON.stringify(alone))).toEqual([])
  })
)

it.scopedLive("read refuses an image that no provider would take, and reads text that begins like one", () =>
  Effect.gen(function* () {
    const { put, failure, call } = yield* makeWorld()
    const refusal = (file: Buffer) => failure("read", { path: put("a.png", file) })
    expect(yield* refusal(png(10, 10, 3_750_001))).toContain("smaller copy")
    expect(yield* refusal(png(10, 8001))).toContain("10x8001")
    expect(yield* refusal(png(10, 10).subarray(0, 14))).toContain("damaged")
    expect(yield* call("read", { path: put("a.gif", "GIF89a is a format") })).toBe("1\tGIF89a is a format")
  })
)
