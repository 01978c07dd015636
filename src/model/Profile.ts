import * as Redacted from "effect/Redacted"
import type { Tokens } from "../delegation/Usage.ts"
import type { Failure } from "./Failure.ts"
import { type CostOf, type Counted, costAt, type Listing, lookUp } from "./prices.ts"
import type { ModelSettings, Route } from "./providers.ts"

/** How llama.cpp, vLLM, OpenAI, Mistral and Anthropic name the window when they refuse a request. */
const namedWindow =
  /(?:context (?:size|length|window)(?: is(?: only)?| of)?|maximum model length(?: of| is)?) \(?(\d{3,})|(\d{3,}) maximum\b/i

/** What is known of one model's window and price. Nothing is looked up until `learn`. */
export class Profile {
  readonly #route: Route
  readonly #configured: number | undefined
  readonly #operatorCost: CostOf | undefined
  #listing: Listing | undefined
  #listed: Promise<void> | undefined
  #isListed = false
  /** The window, if the server has said. */
  served: number | undefined

  constructor(model: string, route: Route, { contextTokens, prices }: ModelSettings) {
    const price = Object.entries(prices ?? {}).find(([name]) => name.toLowerCase() === model.trim().toLowerCase())?.[1]
    this.#route = route
    this.#configured = contextTokens
    this.#operatorCost = price && costAt(price)
  }

  /** The operator's figure, unless the server's is smaller. The table's is the last resort. */
  get window(): number | undefined {
    const window = Math.min(this.#configured ?? Infinity, this.served ?? Infinity)
    return window === Infinity ? this.#listing?.window : window
  }

  /** OpenRouter states the cost of every request. */
  get isPriced(): boolean {
    return this.#route.provider === "openrouter" || (this.#listing ?? this.#operatorCost) !== undefined
  }

  /** Reads the table, or returns undefined once that has been done. */
  learn(): Promise<void> | undefined {
    if (this.#isListed) return undefined
    this.#listed ??= lookUp(this.#route).then((listing) => {
      this.#listing = listing
      this.#isListed = true
    })
    return this.#listed
  }

  overflowed(failure: Failure): void {
    const [, before, after] = namedWindow.exec(Redacted.value(failure.detail)) ?? []
    this.served = Number(before ?? after) || this.served
  }

  costOf(counted: Counted): number | undefined {
    return counted.cost_usd ?? (this.#listing?.costOf ?? this.#operatorCost)?.(counted)
  }

  priced(counted: Counted): Tokens {
    const { input_tokens, output_tokens, cached_tokens = 0 } = counted
    const tokens = { input_tokens, output_tokens, cached_tokens }
    const cost_usd = this.costOf(counted)
    return cost_usd === undefined ? tokens : { ...tokens, cost_usd }
  }
}
