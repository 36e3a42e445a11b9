import { pathToFileURL } from 'node:url';
import { answer, given } from '../support.js';

for (const file of given().files) await import(pathToFileURL(file));
answer();
