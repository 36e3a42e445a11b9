import type { Caller } from '../orchestrator/access/authenticator.js';
import { clip, messageOf, RootswapError, toFailure } from '../model/errors.js';
import type { Channel } from '../protocol/channel.js';
import { envelopeDepth, invalidMessage, parseJson } from '../protocol/frames.js';
import {
  fromClient,
  type FromClient,
  isMethod,
  type Method,
  requestBody,
  requests,
  type ToClient,
} from '../protocol/requests.js';
import { replyRoute, type Route, seriesOf } from '../protocol/routes.js';
import { requestStatement } from '../protocol/statements.js';
import { type Context, handlers, type Services } from './handlers.js';
import { checkAllowed } from './permissions.js';
import { Uploads } from './uploads.js';

/** Says where a request is wrong, never what it holds. */
function readRequest(body: string, jsonDepth: number): { method: Method; params: object } {
  const { data } = requestBody.safeParse(parseJson(Buffer.from(body), jsonDepth + envelopeDepth));
  if (!data) throw invalidMessage('its request has no known form');
  const { method } = data;
  const unknown = (what: string): RootswapError => {
    const message = `The orchestrator does not know ${what}: upgrade rootswap on the orchestrator.`;
    return new RootswapError('protocol-mismatch', 'connect', message);
  };
  if (!isMethod(method)) throw unknown(`the request ${JSON.stringify(clip(method, 40))}`);
  const checked = requests[method].params.safeParse(data.params);
  if (checked.success) return { method, params: checked.data };
  const issue = checked.error.issues[0]!;
  if (issue.code === 'unrecognized_keys') {
    throw unknown(`the option ${JSON.stringify(clip(issue.keys[0]!, 40))} of ${method}`);
  }
  const where = JSON.stringify(clip(issue.path.join('.'), 80));
  throw new RootswapError('invalid-option', 'begin', `The ${method} request's ${where} is not valid.`);
}

/** Answers one client's requests for as long as its channel lasts. The token is checked again for each. */
export function serveClient(channel: Channel, caller: Caller, services: Services): void {
  const { clock, logger, settings } = services.orchestrator;
  const { jsonDepth, pendingRequests } = settings.limits;
  const uploads = new Uploads(settings.limits);
  const running = new Map<number, AbortController>();
  const send = (message: ToClient, route?: Route): void => channel.send(message, undefined, route);
  const waitingBytes = (): number => channel.waitingBytes;
  let uploader: string | undefined;
  const lastIds = new Map<string, number>();

  const answer = async (id: number, body: string, payload: Buffer, signal: AbortSignal): Promise<unknown> => {
    if (running.size > pendingRequests) {
      const message = `More than ${pendingRequests} requests of this client are unanswered (limits.pendingRequests).`;
      throw new RootswapError('limit-exceeded', 'connect', message);
    }
    const route = replyRoute(id, body);
    if (route.lane === 'data') await new Promise<void>((resolve) => channel.whenRoom(resolve));
    const token = await caller.token();
    const { method, params } = readRequest(body, jsonDepth);
    checkAllowed(token, method, params);
    if (method === 'push' || method === 'preview')
      services.lostUploads.handTo((uploader = token.id), uploads);
    const emit = (event: unknown): void => {
      if (running.has(id)) send({ type: 'event', id, event }, route);
    };
    const handler = handlers[method] as (params: object, context: Context) => unknown;
    return handler(params, { ...services, token, payload, uploads, signal, emit, waitingBytes });
  };

  const receive = (message: FromClient, payload: Buffer): void => {
    const { id } = message;
    if (message.type === 'cancel') return running.get(id)?.abort();
    const series = seriesOf(message.body);
    if (id <= (lastIds.get(series) ?? -1) || running.has(id))
      throw invalidMessage('its request is out of order');
    if (!caller.verifier.verify(requestStatement(caller.session, id, message.body), message.signature)) {
      throw new RootswapError('bad-signature', 'connect', "A request was not signed by the token's holder.");
    }
    lastIds.set(series, id);
    const route = replyRoute(id, message.body);
    const free = channel.occupy(route.lane === 'data' ? message.body.length : 0);
    const controller = new AbortController();
    running.set(id, controller);
    void answer(id, message.body, payload, controller.signal)
      .then((result) => send({ type: 'result', id, result }, route))
      .catch((error: unknown) => {
        if (!(error instanceof RootswapError)) logger.error({ reason: messageOf(error) }, 'a request failed');
        send({ type: 'failure', id, failure: toFailure(error, 'internal', 'connect') }, route);
      })
      .finally(() => {
        free();
        running.delete(id);
        controller.abort();
      });
  };

  const beat = (): void => {
    timer = clock.setTimeout(beat, settings.heartbeatMs);
    send({ type: 'beat' });
  };
  let timer = clock.setTimeout(beat, settings.heartbeatMs);

  channel.listen({
    schema: fromClient,
    message: receive,
    close({ code, message }) {
      clock.clearTimeout(timer);
      if (uploader !== undefined) services.lostUploads.keep(uploader, uploads);
      for (const controller of running.values()) controller.abort();
      const routine = code === 'unreachable' || code === 'closed' || code === 'not-leader';
      logger[routine ? 'debug' : 'warn']({ code }, `client disconnected: ${message}`);
    },
  });
}
