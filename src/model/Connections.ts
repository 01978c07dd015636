import { setMaxListeners } from "node:events"
import type { Agent, ClientRequest } from "node:http"
import { unescape } from "node:querystring"
import { urlToHttpOptions } from "node:url"
import * as Redacted from "effect/Redacted"
import { type Fields, fieldsOf, parseJson } from "./json.ts"
import type { Remote } from "./providers.ts"

/** Gets one response. The first call to `end` is the one that counts, with an error if the body did not arrive whole. */
export interface Receiver {
  head(status: number, headers: Fields): void
  data(chunk: Uint8Array): void
  end(error?: Error): void
}

export interface Exchange {
  /** Closes the connection before it returns, unless the response has ended. */
  close(): void
  /** Gives the response a moment to end by itself, so that its connection can be used again. */
  linger(): void
}

/** The keep-alive connections to one server. Redirects are not followed. */
export interface Connections {
  post(path: string, headers: Record<string, string>, body: string, receiver: Receiver): Exchange
  /** A JSON object about the server. It is empty if none came in a few seconds, for whatever reason. A `query` is posted. */
  get(path: string, query?: Fields): Promise<Fields>
  /** The `Server` header of the latest response. */
  software(): unknown
  close(): void
}

const maxResponseBytes = 64 * 1024 * 1024
const lingerMillis = 1000
const getMillis = 3000

export const authorization = ({ key, url }: Remote): Record<string, string> => {
  if (key !== undefined) return { authorization: `Bearer ${Redacted.value(key)}` }
  if (url.username === "") return {}
  return { authorization: `Basic ${Buffer.from(unescape(`${url.username}:${url.password}`)).toString("base64")}` }
}

/** The timeout bounds connecting, and keeps an idle connection for the length of a slow tool call. */
const pooling = { keepAlive: true, timeout: 30_000 }

/** Node's own `proxyEnv` cannot close a tunnel that its proxy has yet to answer. */
export const proxyAgent = async (proxy: string, isSecure: boolean, signal: AbortSignal): Promise<Agent> => {
  setMaxListeners(0, signal)
  return isSecure
    ? new (await import("https-proxy-agent")).HttpsProxyAgent(proxy, { ...pooling, signal })
    : new (await import("http-proxy-agent")).HttpProxyAgent(proxy, { ...pooling, signal })
}

export const connect = async (route: Remote): Promise<Connections> => {
  const { url, proxy } = route
  const isSecure = url.protocol === "https:"
  // An import of node:http also loads fetch and WebSocket.
  const http = process.getBuiltinModule(isSecure ? "node:https" : "node:http") as typeof import("node:http")
  // An agent does not know of a connection that its proxy has yet to answer.
  const closing = new AbortController()
  const agent = proxy === undefined ? new http.Agent(pooling) : await proxyAgent(proxy, isSecure, closing.signal)
  const { hostname, port } = urlToHttpOptions(url)

  let software: unknown

  const exchange = (
    method: string,
    ...[path, headers, content, receiver]: Parameters<Connections["post"]>
  ): Exchange => {
    let request: ClientRequest
    /** Undefined once a response has begun. */
    let body: Buffer | undefined = Buffer.from(content)
    let isAbandoned = false
    let bytes = 0
    const close = (): void => {
      isAbandoned = true
      request.destroy()
    }
    const fail = (error: Error): void => {
      receiver.end(error)
      close()
    }
    const send = (isFirst: boolean): void => {
      request = http.request({ agent, hostname, port, path, headers, method }, (response) => {
        body = undefined
        software = response.headers.server
        receiver.head(response.statusCode ?? 0, response.statusCode === 200 ? {} : response.headers)
        response.on("error", fail).on("end", () => receiver.end())
        response.on("data", (chunk: Buffer) => {
          bytes += chunk.length
          if (bytes <= maxResponseBytes) receiver.data(chunk)
          else fail(Object.assign(new Error("The response passed 64 MiB"), { code: "EMSGSIZE" }))
        })
      })
      request.on("timeout", () => request.socket?.connecting && fail(new Error("Connecting timed out")))
      request.on("proxyConnect", ({ statusCode = 200 }: { statusCode?: number }) => {
        if (statusCode !== 200) fail(new Error(`The proxy refused a tunnel with HTTP ${statusCode}`))
      })
      request.on("error", (error) => {
        if (isAbandoned || !isFirst || !request.reusedSocket || body === undefined) return fail(error)
        // The server had closed this connection, as llama.cpp does after each stream, and so probably the others.
        for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy()
        send(false)
      })
      request.end(body)
    }
    send(true)
    const linger = (): void => {
      if (!request.destroyed) setTimeout(close, lingerMillis).unref()
    }
    return { close, linger }
  }

  const get = (path: string, query?: Fields): Promise<Fields> =>
    new Promise((resolve) => {
      const chunks: Array<Uint8Array> = []
      const end = (): void => {
        clearTimeout(timer)
        resolve(fieldsOf(parseJson(Buffer.concat(chunks).toString())))
      }
      const asked = exchange(query ? "POST" : "GET", path, authorization(route), query ? JSON.stringify(query) : "", {
        head() {},
        data: (chunk) => chunks.push(chunk),
        end
      })
      const timer = setTimeout(() => asked.close(), getMillis)
    })

  return {
    post: (...request) => exchange("POST", ...request),
    get,
    software: () => software,
    close() {
      closing.abort()
      agent.destroy()
    }
  }
}
