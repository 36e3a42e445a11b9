import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { folder } from '../support/folder.js';

export const skipTls =
  Boolean(spawnSync('openssl', ['version']).error) && process.env.ROOTSWAP_NO_SKIP !== '1';
if (skipTls) console.warn('Skipping the tests that need openssl, which is not installed.');

/** A new authority, and a certificate for 127.0.0.1 that it signed. */
export function certificates() {
  const cwd = folder({ extensions: 'subjectAltName=IP:127.0.0.1' });
  const openssl = (line) => execFileSync('openssl', line.split(' '), { cwd, stdio: 'pipe' });
  const newKey = 'req -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes';
  openssl(`${newKey} -x509 -subj /CN=authority -days 2 -keyout ca.key -out ca`);
  openssl(`${newKey} -subj /CN=orchestrator -keyout key -out request`);
  openssl('x509 -req -in request -CA ca -CAkey ca.key -set_serial 1 -days 2 -extfile extensions -out cert');
  const [ca, cert, key] = ['ca', 'cert', 'key'].map((name) => fs.readFileSync(path.join(cwd, name), 'utf8'));
  return { ca, cert, key };
}
