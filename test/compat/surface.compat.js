import path from 'node:path';
import { expect, test } from 'vitest';
import { finish } from '../support/launch.js';
import { current, release } from './versions.js';

async function surfaceOf({ root }) {
  const { code, text, json } = await finish([path.join(import.meta.dirname, 'surface.mjs'), root]);
  expect(code, text).toBe(0);
  return json();
}

test('every released export, command, flag, error code, state and event still exists', async () => {
  const [released, present] = await Promise.all([release, current].map(surfaceOf));
  // One of each kind, so that a list that has lost a kind cannot pass.
  expect(released).toEqual(
    expect.arrayContaining([
      'export ./agent connect',
      'declaration . PushResult',
      'option leaseMs',
      'command rootswap order rebind',
      'flag rootswap push --barrier',
      'flag rootswap serve ROOTSWAP_PORT',
      'error drain-timeout',
      'state target.code.broken.inDoubt',
      'event registry mark-broken',
    ]),
  );
  expect(released.filter((name) => !present.includes(name))).toEqual([]);
});
