import type { IncomingMessage } from "node:http"
import * as Either from "effect/Either"
import manifest from "../../package.json" with { type: "json" }
import { proxyAgent } from "../model/Connections.ts"
import { proxyFor } from "../model/providers.ts"

const maxBytes = 5 * 1024 * 1024
const maxRedirects = 10

/** Without `accept-encoding: identity` a server may compress. */
const headers = {
  "user-agent": `${manifest.name}/${manifest.version}`,
  accept: "text/markdown, text/html;q=0.9, */*;q=0.8",
  "accept-encoding": "identity"
}

export interface Download {
  /** After redirects. */
  readonly url: URL
  readonly status: number
  readonly contentType: string
  readonly body: Buffer
}

export type ProxyVariables = Parameters<typeof proxyFor>[1]

const get = async (url: URL, env: ProxyVariables, signal: AbortSignal): Promise<IncomingMessage> => {
  if (!/^https?:$/.test(url.protocol)) throw new Error("only http and https URLs can be fetched")
  const isSecure = url.protocol === "https:"
  const http = process.getBuiltinModule(isSecure ? "node:https" : "node:http") as typeof import("node:http")
  const proxy = Either.getOrThrowWith(proxyFor(url, env), (error) => error)
  const agent = proxy !== undefined && (await proxyAgent(proxy, isSecure, signal))
  return new Promise((resolve, reject) => http.get(url, { agent, headers, signal }, resolve).on("error", reject))
}

const bodyOf = async (response: IncomingMessage): Promise<Buffer> => {
  const chunks: Array<Buffer> = []
  let size = 0
  for await (const chunk of response as AsyncIterable<Buffer>) {
    size += chunk.length
    if (size > maxBytes) throw new Error(`it has more than ${maxBytes} bytes. Save it with bash and search it`)
    chunks.push(chunk)
  }
  return Buffer.concat(chunks)
}

/** One GET, through the operator's proxy, with no cookies or keys. Its connections last until `signal` aborts. */
export const download = async (start: URL, env: ProxyVariables, signal: AbortSignal): Promise<Download> => {
  let url = start
  for (let redirects = 0; redirects <= maxRedirects; redirects++) {
    const response = await get(url, env, signal)
    const { statusCode: status = 0, headers } = response
    if (status < 300 || status >= 400 || headers.location === undefined) {
      return { url, status, contentType: headers["content-type"] ?? "", body: await bodyOf(response) }
    }
    response.destroy()
    url = new URL(headers.location, url)
  }
  throw new Error(`it redirects more than ${maxRedirects} times`)
}
