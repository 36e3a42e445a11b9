import type { IncomingMessage, ServerResponse } from 'node:http';

interface Exchange {
  request: IncomingMessage;
  /** Already carries `securityHeaders`. A route may replace any of them. */
  response: ServerResponse;
  /** Below the orchestrator's own path, without the query and not decoded: `/`, `/healthz`. */
  path: string;
}

/** Answers GET and HEAD for some paths. Nothing here has shown a token. */
export interface Route {
  matches(path: string): boolean;
  /** Skips the Host check, for probes, which come by any name. Only for answers that any site may read. */
  anyHost?: boolean;
  answer(exchange: Exchange): void | Promise<void>;
  /** Called once, when the orchestrator closes. */
  close?(): void;
}
