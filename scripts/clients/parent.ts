// The scripted model of a real client. Clients send much that `ScriptedModel` would refuse, so this one reads loosely.
import { once } from "node:events"
import { createServer, type Server } from "node:http"
import type { AddressInfo } from "node:net"
import { text } from "node:stream/consumers"
import { anthropic } from "../../src/testing/wire/anthropic.ts"
import { chat } from "../../src/testing/wire/chat.ts"
import { openai } from "../../src/testing/wire/openai.ts"

export interface Call {
  readonly name: string
  /** Codex groups a server's tools. */
  readonly namespace?: string
  readonly args: object
}

/** Calls, or the final text. */
export type Move = ReadonlyArray<Call> | string

const tokens = { input_tokens: 10, output_tokens: 10 }

const forGemini = (move: Move): object => ({
  candidates: [
    {
      content: {
        role: "model",
        parts:
          typeof move === "string" ? [{ text: move }] : move.map(({ name, args }) => ({ functionCall: { name, args } }))
      },
      finishReason: "STOP"
    }
  ],
  usageMetadata: { promptTokenCount: 10, candidatesTokenCount: 10, totalTokenCount: 20 }
})

const encode = (path: string, streams: boolean, move: Move): string | undefined => {
  if (/generateContent/i.test(path))
    return streams ? `data: ${JSON.stringify(forGemini(move))}\n\n` : JSON.stringify(forGemini(move))
  const wire = [chat, anthropic, openai].find((each) => path.endsWith(each.path))
  if (wire === undefined) return undefined
  const id = crypto.randomUUID().slice(0, 8)
  const [said, made] = typeof move === "string" ? [move, []] : ["", move]
  const calls = made.map(({ name, args }, index) => ({
    id: `call_${id}${index}`,
    name,
    arguments: JSON.stringify(args)
  }))
  let events = 0
  const hasText = said !== ""
  const reply = {
    id,
    model: "scripted",
    reasoning: undefined,
    hasText,
    calls,
    limited: false,
    nextEvent: () => events++
  }
  if (!streams) return JSON.stringify(wire.whole(reply, said, tokens))
  const body = wire.head(reply) + (hasText ? wire.delta(reply, said) : "") + wire.tail(reply, said, tokens)
  const namespace = made[0]?.namespace
  return namespace === undefined ? body : body.replaceAll('"call_id":', `"namespace":"${namespace}","call_id":`)
}

/** `next` gets the body of each request that offers tools. Others, such as for a title, get a word. */
export const serveParent = async (next: (body: string) => Move): Promise<{ origin: string; server: Server }> => {
  const server = createServer((request, response) => {
    void text(request).then((body) => {
      const [path = ""] = (request.url ?? "").split("?")
      const streams = /"stream": ?true/.test(body) || path.includes("streamGenerate")
      const isRound = /"tools": ?\[\s*\{/.test(body) && !/count_?tokens/i.test(path)
      const reply = encode(path, streams, isRound ? next(body) : "Title")
      const type = streams ? "text/event-stream" : "application/json"
      response.writeHead(reply === undefined ? 404 : 200, { "content-type": type }).end(reply)
    })
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  return { origin: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, server }
}
