// The native half of Stacks.java: works a little, and calls back.
#include <jni.h>

__attribute__((noinline)) static jint work_in_c(jint steps) {
  volatile jint sum = 0;
  for (jint step = 0; step < steps / 16; step++) sum ^= step;
  return sum & 1;
}

JNIEXPORT jint JNICALL Java_Stacks_intoC(JNIEnv* env, jclass stacks, jint depth) {
  static jfieldID steps;
  static jmethodID from_c;
  if (!from_c) {
    steps = (*env)->GetStaticFieldID(env, stacks, "steps", "I");
    from_c = (*env)->GetStaticMethodID(env, stacks, "fromC", "(I)I");
  }
  const jint own = work_in_c((*env)->GetStaticIntField(env, stacks, steps));
  return own ^ (*env)->CallStaticIntMethod(env, stacks, from_c, depth);
}
