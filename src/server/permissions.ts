import { checkRegistryAllowed } from '../orchestrator/access/tokens.js';
import type { TokenInfo } from '../model/api.js';
import { RootswapError } from '../model/errors.js';
import { type Method, requests } from '../protocol/requests.js';

const forbidden = (message: string): RootswapError => new RootswapError('forbidden', 'connect', message);

export function checkAllowed(token: TokenInfo, method: Method, params: object): void {
  const { role } = requests[method];
  if (token.role !== 'operator' && token.role !== role) {
    throw forbidden(`${method} needs a token with the role operator; this one has the role ${token.role}.`);
  }
  if (role === 'admin' && token.registries) {
    throw forbidden(`${method} needs an operator token that is not limited to some registries.`);
  }
  if ('registry' in params) checkRegistryAllowed(token, String(params.registry));
}

/** Refuses a new token that would outlive its maker, which could otherwise escape its own expiry. */
export function checkOutlives(maker: TokenInfo, expiresAt: number): void {
  if (maker.expiresAt === null || expiresAt <= maker.expiresAt) return;
  const at = new Date(maker.expiresAt).toISOString();
  throw forbidden(`This token expires at ${at}, and cannot make one that outlives it.`);
}
