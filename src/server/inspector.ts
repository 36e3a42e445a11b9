import fs from 'node:fs/promises';
import { createRequire } from 'node:module';
import path from 'node:path';
import { replyText } from './replies.js';
import type { Route } from './route.js';

const types: Record<string, string> = {
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.txt': 'text/plain; charset=utf-8',
  '.svg': 'image/svg+xml',
  '.woff2': 'font/woff2',
};

/** The paths that are served. None of them can lead out of the page's folder. */
const paths = /^\/(|licenses\.txt|assets\/[\w-][\w.-]*)$/;

async function read(name: string): Promise<Buffer> {
  const packageDir = path.dirname(createRequire(import.meta.url).resolve('rootswap/package.json'));
  return fs.readFile(path.join(packageDir, 'dist/inspector', name));
}

/** The inspector's files. They hold nothing of this orchestrator: the page asks for that with its token. */
export const inspectorRoute: Route = {
  matches: (asked) => paths.test(asked),
  async answer({ response, path: asked }) {
    const name = asked === '/' ? 'index.html' : asked;
    const type = types[path.extname(name)];
    const body = type && (await read(name).catch(() => undefined));
    if (!body) {
      const unbuilt = 'This copy of rootswap has no dist/inspector. In a checkout, run `npm run build`.';
      return replyText(response, 404, asked === '/' ? unbuilt : 'Not found.');
    }
    // An asset's name holds the hash of its contents.
    if (asked.startsWith('/assets/')) response.setHeader('cache-control', 'max-age=31536000, immutable');
    response.writeHead(200, { 'content-type': type, 'content-length': body.length }).end(body);
  },
};
