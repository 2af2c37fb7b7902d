// A file as an image block of a message.

import { h } from "./dom.js";

const SENT_AS_IS = ["image/png", "image/jpeg", "image/webp", "image/gif"];
const LONGEST_SIDE = 2048;
const LARGEST_FILE = 2 ** 20;

/** Rejects if it is not an image. A large one is shrunk: the thread keeps it for good. */
export async function imageBlock(file) {
  const bitmap = await createImageBitmap(file);
  const scale = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
  const isFine = scale === 1 && file.size <= LARGEST_FILE && SENT_AS_IS.includes(file.type);
  const url = isFine ? await dataUrl(file) : asJpeg(bitmap, scale);
  bitmap.close();
  const [, mimeType, data] = /^data:(.*?);base64,(.*)/.exec(url);
  return { type: "image", mimeType, data, metadata: { name: file.name } };
}

function asJpeg(bitmap, scale) {
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
  const canvas = h("canvas", { width, height });
  const context = canvas.getContext("2d");
  // Or whatever is transparent would turn black.
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  context.drawImage(bitmap, 0, 0, width, height);
  return canvas.toDataURL("image/jpeg", 0.88);
}

function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = reject;
    reader.readAsDataURL(file);
  });
}
