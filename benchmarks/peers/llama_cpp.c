/* Greedy T5 decoding on libllama. In C, since its parameter structures change from release to release. */

#include <llama.h>

static void errors_only(enum ggml_log_level level, const char *text, void *unused) {
    if (level == GGML_LOG_LEVEL_ERROR) fputs(text, stderr);
}

struct llama_model *open_model(const char *path, bool uses_blas) {
    llama_log_set(errors_only, NULL);
    llama_backend_init();
    ggml_backend_reg_t blas = ggml_backend_reg_by_name("BLAS");
    if (blas && !uses_blas) ggml_backend_unload(blas);
    struct llama_model_params params = llama_model_default_params();
    params.n_gpu_layers = 0;
    return llama_model_load_from_file(path, params);
}

struct llama_context *open_context(struct llama_model *model, int threads, int max_input, int max_output) {
    struct llama_context_params params = llama_context_default_params();
    params.n_batch = params.n_ubatch = max_input; /* the encoder takes a prompt in one piece */
    params.n_ctx = max_input > max_output ? max_input : max_output;
    params.n_threads = params.n_threads_batch = threads;
    params.type_k = params.type_v = GGML_TYPE_F32; /* which spares a conversion at each step */
    return llama_init_from_model(model, params);
}

/* Returns how many tokens it wrote before the end token, or -1. */
int answer(struct llama_context *context, llama_token *prompt, int length, llama_token start, llama_token end,
           llama_token *written, int most) {
    int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
    llama_memory_clear(llama_get_memory(context), false);
    if (llama_encode(context, llama_batch_get_one(prompt, length))) return -1;
    llama_token last = start;
    for (int count = 0; count < most; count++) {
        if (llama_decode(context, llama_batch_get_one(&last, 1))) return -1;
        const float *logits = llama_get_logits_ith(context, -1);
        last = 0;
        for (int token = 1; token < vocabulary; token++)
            if (logits[token] > logits[last]) last = token;
        if (last == end) return count;
        written[count] = last;
    }
    return most;
}
