import fs from 'node:fs';
import path from 'node:path';
import { chromium } from 'playwright-core';

const names = ['chromium', 'chromium-browser', 'google-chrome'];
const onPath = (process.env.PATH ?? '')
  .split(path.delimiter)
  .flatMap((dir) => names.map((name) => path.join(dir, name)));

/** CHROMIUM_PATH, one on the PATH, or Playwright's own. Undefined if there is none. */
export const chromiumPath =
  process.env.CHROMIUM_PATH ?? [...onPath, chromium.executablePath()].find((file) => fs.existsSync(file));

export function launchChromium() {
  if (!chromiumPath) throw new Error('Chromium is not installed. Install it, or set CHROMIUM_PATH.');
  const args = [
    '--disable-background-networking',
    '--disable-component-update',
    '--disable-sync',
    '--disable-gpu',
    '--disable-quic',
  ];
  return chromium.launch({ executablePath: chromiumPath, args });
}
