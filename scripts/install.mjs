// Lets `npm start` and `npm test` work alone in a fresh clone.
import { execSync } from 'node:child_process';
import fs from 'node:fs';

const projectDir = new URL('..', import.meta.url);
const { dependencies, devDependencies } = JSON.parse(fs.readFileSync(new URL('package.json', projectDir)));
const isMissing = (name) => !fs.existsSync(new URL(`node_modules/${name}/package.json`, projectDir));

if (Object.keys({ ...dependencies, ...devDependencies }).some(isMissing)) {
  execSync('npm ci --include=dev --ignore-scripts --no-audit --no-fund', {
    cwd: projectDir,
    stdio: 'inherit',
  });
}
